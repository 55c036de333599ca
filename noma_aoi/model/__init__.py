"""Models whose state is a side state and an age for each user, and all that runs on their tables."""
