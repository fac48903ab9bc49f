"""Every decision about a host, from gathered facts. Nothing here runs a program or writes a file."""
