"""Agent Skills on disk: finding them, and reading their files."""
