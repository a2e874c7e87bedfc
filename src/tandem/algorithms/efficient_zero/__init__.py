"""EfficientZero V2 (Wang et al. 2024): a learned model, and Gumbel search within it."""

from tandem.algorithms.efficient_zero.algorithm import EfficientZero

__all__ = ["EfficientZero"]
