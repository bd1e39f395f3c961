"""The name of the runtime's records of its own arithmetic."""

COMPUTED = "planrail:computed"
