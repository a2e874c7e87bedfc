"""Reads a node's LP relaxation by calling SCIP's C functions from compiled code.

A wrong signature would crash the process, so this supports only `SCIP_MAJOR_VERSION`.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial

import llvmlite.binding
import numpy as np
import pyscipopt
from llvmlite import ir
from numba import float64, int32, int64, intp, types
from numba.core.base import BaseContext
from numba.extending import intrinsic
from pyscipopt import Model

from tandem.branching.model.compilation import compile_cached
from tandem.branching.model.relaxation import CANDIDATE, COLUMN, ROW, Relaxation
from tandem.branching.solver.python_reader import read_relaxation

SCIP_MAJOR_VERSION = 10
DOWN, UP = 0, 1
POINTER_ARRAY, REAL_ARRAY = types.CPointer(intp), types.CPointer(float64)
_SYMBOL_NAMES: list[str] = []


def _declare_function(
    name: str, result_type: types.Type, *argument_types: types.Type
) -> types.ExternalFunction:
    """Declare `SCIP<name>`. Linking by name, unlike by address, lets Numba cache the caller."""
    _SYMBOL_NAMES.append(f"SCIP{name}")
    return types.ExternalFunction(f"SCIP{name}", result_type(*argument_types))


get_columns = _declare_function("getLPCols", POINTER_ARRAY, intp)
count_columns = _declare_function("getNLPCols", int32, intp)
get_rows = _declare_function("getLPRows", POINTER_ARRAY, intp)
count_rows = _declare_function("getNLPRows", int32, intp)
get_candidates = _declare_function("getLPBranchCands", int32, *[intp] * 7)
get_incumbent = _declare_function("getBestSol", intp, intp)
get_column_index = _declare_function("colGetLPPos", int32, intp)
get_column_value = _declare_function("colGetPrimsol", float64, intp)
get_column_lower = _declare_function("colGetLb", float64, intp)
get_column_upper = _declare_function("colGetUb", float64, intp)
get_column_cost = _declare_function("colGetObj", float64, intp)
get_reduced_cost = _declare_function("getColRedcost", float64, intp, intp)
get_row_activity = _declare_function("getRowLPActivity", float64, intp, intp)
get_row_lower = _declare_function("rowGetLhs", float64, intp)
get_row_upper = _declare_function("rowGetRhs", float64, intp)
get_row_dual = _declare_function("rowGetDualsol", float64, intp)
count_row_entries = _declare_function("rowGetNNonz", int32, intp)
get_row_columns = _declare_function("rowGetCols", POINTER_ARRAY, intp)
get_row_values = _declare_function("rowGetVals", REAL_ARRAY, intp)
get_variable_column = _declare_function("varGetCol", intp, intp)
get_pseudocost = _declare_function("getVarPseudocost", float64, intp, intp, int32)
count_branchings = _declare_function("varGetNBranchings", int64, intp, int32)
get_average_value = _declare_function("varGetAvgSol", float64, intp)
get_solution_value = _declare_function("getSolVal", float64, intp, intp, intp)

_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def build_reader(model: Model) -> Callable[[], Relaxation]:
    """Return the fastest available function that reads the current LP of `model`."""
    if model.getMajorVersion() != SCIP_MAJOR_VERSION or not _link_symbols():
        return partial(read_relaxation, model)
    _read_relaxation.compile((intp,))  # type: ignore[attr-defined]
    return partial(_read_relaxation, _get_capsule_pointer(model.to_ptr(False), b"scip"))


@cache
def _link_symbols() -> bool:
    """Resolve the symbols through PySCIPOpt's extension module, so they are those of its SCIP."""
    library = ctypes.CDLL(pyscipopt.scip.__file__)
    if not all(hasattr(library, name) for name in _SYMBOL_NAMES):
        return False
    for name in _SYMBOL_NAMES:
        llvmlite.binding.add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)
    return True


@intrinsic
def _cast_to_pointer_array(_: object, address: types.Type) -> tuple[object, object]:
    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.inttoptr(arguments[0], context.get_value_type(POINTER_ARRAY))

    return POINTER_ARRAY(intp), generate_code


@compile_cached
def _read_relaxation(scip: int) -> Relaxation:
    columns, handles = np.empty(count_columns(scip), COLUMN), get_columns(scip)
    is_unfixed = np.empty(len(columns), np.bool_)
    for j in range(len(columns)):
        column, handle = columns[j], handles[j]
        column.value, column.cost = get_column_value(handle), get_column_cost(handle)
        column.lower, column.upper = get_column_lower(handle), get_column_upper(handle)
        column.reduced_cost = get_reduced_cost(scip, handle)
        is_unfixed[j] = column.lower < column.upper

    rows, handles, capacity = np.empty(count_rows(scip), ROW), get_rows(scip), 0
    for i in range(len(rows)):
        row, handle = rows[i], handles[i]
        row.activity, row.dual = get_row_activity(scip, handle), get_row_dual(handle)
        row.lower, row.upper = get_row_lower(handle), get_row_upper(handle)
        capacity += count_row_entries(handle)

    offsets, entry_count = np.zeros(len(rows) + 1, np.int32), 0
    entry_columns, coefficients = np.empty(capacity, np.int32), np.empty(capacity, np.float64)
    for i in range(len(rows)):
        row_columns, row_values = get_row_columns(handles[i]), get_row_values(handles[i])
        for k in range(count_row_entries(handles[i])):
            column_index = get_column_index(row_columns[k])
            entry_columns[entry_count], coefficients[entry_count] = column_index, row_values[k]
            entry_count += column_index >= 0 and is_unfixed[column_index]
        offsets[i + 1] = entry_count

    address, candidate_count = np.zeros(1, np.intp), np.zeros(1, np.int32)
    get_candidates(scip, address.ctypes.data, 0, 0, 0, candidate_count.ctypes.data, 0)
    candidates = np.empty(candidate_count[0], CANDIDATE)
    handles, incumbent = _cast_to_pointer_array(address[0]), get_incumbent(scip)
    for k in range(len(candidates)):
        candidate, handle = candidates[k], handles[k]
        column_index = get_column_index(get_variable_column(handle))
        candidate.column, value = column_index, columns[column_index].value
        candidate.down_pseudocost = get_pseudocost(scip, handle, DOWN)
        candidate.up_pseudocost = get_pseudocost(scip, handle, UP)
        candidate.branching_count = count_branchings(handle, DOWN) + count_branchings(handle, UP)
        candidate.incumbent = get_solution_value(scip, incumbent, handle) if incumbent else value
        candidate.average = get_average_value(handle) if incumbent else value
    return Relaxation(
        columns, rows, candidates, offsets, entry_columns[:entry_count], coefficients[:entry_count]
    )
