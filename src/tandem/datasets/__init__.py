"""Recorded episodes in Minari's and DPPO's formats. Reading never runs code that a file names."""
