"""The only code that changes files: the user's configs and env files, and our own state."""
