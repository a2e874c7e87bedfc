"""Adapters for other libraries. Importing one imports neither the peer nor tandem."""
