"""The environment boundary: creation, identity, validation and batched stepping."""
