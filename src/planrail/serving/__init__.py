"""What Planrail's servers share."""
