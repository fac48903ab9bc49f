"""Measuring the user's engine without and with the planned tables. docs/bench.md describes the method."""
