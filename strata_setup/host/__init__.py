"""What this machine has: files, GPUs, ROCm installs, libraries and the loader."""
