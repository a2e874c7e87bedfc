"""Benchmarks of tandem and its peers. Run `python -m benchmarks --help` in the repository root."""
