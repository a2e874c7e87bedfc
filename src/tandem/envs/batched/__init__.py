"""Step several environments as one batch."""
