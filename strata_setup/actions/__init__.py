"""Whole jobs. Each takes options and a listener, and returns a `Result`. None prints."""
