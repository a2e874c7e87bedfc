"""Trainers, and the collector, learner and settings that they are composed of."""
