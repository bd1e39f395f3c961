"""The commands and their flags. Each module lists its own in `commands`."""
