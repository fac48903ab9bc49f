"""The only code that changes the user's files: env formats, the config merge and undo."""
