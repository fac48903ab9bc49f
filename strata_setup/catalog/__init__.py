"""Tuning tables: the formats, where they are kept, and their fit against installed kernels."""
