"""Adapters from other environment interfaces to Gymnasium's."""
