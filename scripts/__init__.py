"""Scripts that make the files which are checked in."""
