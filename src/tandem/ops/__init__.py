"""Stateless array operations, without trainable weights."""
