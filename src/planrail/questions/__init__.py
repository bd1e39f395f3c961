"""What each question is about, which answers it takes, and how it is shown."""
