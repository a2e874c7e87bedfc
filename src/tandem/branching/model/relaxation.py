"""A node's LP relaxation as NumPy record arrays."""

from typing import NamedTuple

import numpy as np


def make_record_dtype(*fields: str) -> np.dtype:
    """Return a structured dtype with a float64 for each name in `fields`."""
    return np.dtype([(field, np.float64) for field in fields])


COLUMN = make_record_dtype("value", "lower", "upper", "cost", "reduced_cost")
ROW = make_record_dtype("activity", "lower", "upper", "dual")
CANDIDATE = make_record_dtype(
    "column", "down_pseudocost", "up_pseudocost", "branching_count", "incumbent", "average"
)
"""`incumbent` is the value in the best solution, and `average` SCIP's mean over all solutions."""


class Relaxation(NamedTuple):
    """The LP at a node. Its matrix is in CSR format, without the entries of fixed columns."""

    columns: np.ndarray
    rows: np.ndarray
    candidates: np.ndarray
    """The fractional integer variables of the highest branching priority, in SCIP's order."""
    row_offsets: np.ndarray
    """Row i has the entries `row_offsets[i]:row_offsets[i + 1]`."""
    entry_columns: np.ndarray
    coefficients: np.ndarray


class SearchState(NamedTuple):
    """The depth of the current node, and the objective bounds of the search."""

    depth: float
    node_bound: float
    root_bound: float
    global_bound: float
    cutoff_bound: float


MINIMAL_RELAXATION = Relaxation(
    columns=np.zeros(1, COLUMN),
    rows=np.zeros(1, ROW),
    candidates=np.zeros(1, CANDIDATE),
    row_offsets=np.zeros(2, np.int32),
    entry_columns=np.zeros(0, np.int32),
    coefficients=np.zeros(0),
)
"""An input with the right types, for triggering compilation."""
