"""Seed sweeps and hyperparameter searches, on this machine or on a Ray cluster."""
