"""Commands, the wizard, and text and JSON rendering. No decisions."""
