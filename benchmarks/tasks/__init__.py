"""Environments and target returns. Peers import this package, so it must not import tandem."""
