"""Whole jobs, one to a file. Each takes options and a listener, and returns an outcome. None prints."""
