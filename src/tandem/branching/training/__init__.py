"""Imitation and reinforcement learning of a branching rule."""
