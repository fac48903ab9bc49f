"""Every decision about a host, from gathered facts.

Nothing here reads or writes a file, or runs a program.
"""
