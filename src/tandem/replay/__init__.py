"""Replay buffers, and the samplers that select their rows."""
