"""What to tell the user, one module for each subject."""
