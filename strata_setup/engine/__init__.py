"""What the engine has and says: installs, run configs, variables and logs."""
