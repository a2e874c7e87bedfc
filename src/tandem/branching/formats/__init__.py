"""Translates MPS and LP files into a canonical form that SCIP reads unambiguously.

SCIP's readers guess a line's layout, split names at operators, drop entries with undeclared names
and crash on some names. The translators validate the file and give SCIP only generated names.
"""
