"""Making a table: the cases, the engine's tuners and the built-in one."""
