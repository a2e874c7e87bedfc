"""Conversion between Gymnasium spaces and arrays."""
