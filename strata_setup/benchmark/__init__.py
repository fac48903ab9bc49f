"""Measuring the user's engine without and with the planned tables. benchmarks/README.md has the method."""
