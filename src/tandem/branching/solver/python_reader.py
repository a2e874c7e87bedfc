"""Reads a node's LP relaxation through PySCIPOpt's Python interface."""

import numpy as np
from pyscipopt import SCIP_BRANCHDIR, Model

from tandem.branching.model.relaxation import CANDIDATE, COLUMN, ROW, Relaxation


def read_relaxation(model: Model) -> Relaxation:
    """Return the current LP of `model`. This is slow, but independent of SCIP's ABI."""
    columns = [
        (c.getPrimsol(), c.getLb(), c.getUb(), c.getObjCoeff(), model.getColRedCost(c))
        for c in model.getLPColsData()
    ]
    rows, row_offsets, entry_columns, coefficients = [], [0], [], []
    for row in model.getLPRowsData():
        rows.append((model.getRowLPActivity(row), row.getLhs(), row.getRhs(), row.getDualsol()))
        for column, coefficient in zip(row.getCols(), row.getVals(), strict=True):
            if (column_index := column.getLPPos()) >= 0 and column.getLb() < column.getUb():
                entry_columns.append(column_index)
                coefficients.append(coefficient)
        row_offsets.append(len(coefficients))
    variables, _, _, _, top_priority_count, _ = model.getLPBranchCands()
    down, up = SCIP_BRANCHDIR.DOWNWARDS, SCIP_BRANCHDIR.UPWARDS
    incumbent = model.getBestSol() if model.getNSols() else None
    candidates = [
        (
            variable.getCol().getLPPos(),
            model.getVarPseudocost(variable, down),
            model.getVarPseudocost(variable, up),
            variable.getNBranchings(down) + variable.getNBranchings(up),
            variable.getLPSol() if incumbent is None else model.getSolVal(incumbent, variable),
            variable.getLPSol() if incumbent is None else variable.getAvgSol(),
        )
        for variable in variables[:top_priority_count]
    ]
    return Relaxation(
        np.array(columns, COLUMN),
        np.array(rows, ROW),
        np.array(candidates, CANDIDATE),
        np.array(row_offsets, np.int32),
        np.array(entry_columns, np.int32),
        np.array(coefficients, np.float64),
    )
