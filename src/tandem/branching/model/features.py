"""Converts a node's LP relaxation into the graph that the network reads.

The graph has the candidates, and each side of a row that rounding one of them would violate. The
other variables are aggregated per row. Every feature is dimensionless and lies in [-1, 1], so
there is no normaliser to fit, and the graph is invariant to the scale of rows and objective.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from tandem.branching.model.compilation import compile_cached
from tandem.branching.model.network import (
    CANDIDATE_FEATURE_COUNT,
    CONSTRAINT_FEATURE_COUNT,
    EDGE_FEATURE_COUNT,
    BipartiteGraph,
)
from tandem.branching.model.relaxation import Relaxation, SearchState, make_record_dtype

DOWN, UP = 0, 1
TOLERANCE = 1e-6
MAX_MAGNITUDE = 1e15
MAX_REPAIR_COST = 30.0
"""The cost of repairing a row that no variable can repair, in cost units."""

REPAIR = make_record_dtype("cost", "capacity")
"""The least reduced cost at which non-basic variables move a row's activity in one direction, and
their cost-weighted total coefficient."""
ROUNDING_EFFECT = make_record_dtype(
    "row_count",
    "violation",
    "dual_cost",
    "repair_cost",
    "max_repair_cost",
    "scarcity",
    "slack_dual_cost",
    "slack_repair_cost",
)
"""The row violations and slack from rounding a candidate in one direction, and their costs."""

jitable = register_jitable(error_model="numpy")


class RowSummary(NamedTuple):
    """Statistics of a row's unfixed variables."""

    scale: float
    """The mean absolute coefficient, which is the row's unit."""
    unfixed_count: float
    fractionality: float
    cost: float


@compile_cached
def build_graph(lp: Relaxation, search: SearchState) -> BipartiteGraph:
    """Return the network's input for the relaxation `lp` at the search state `search`."""
    candidate_ids = np.zeros(len(lp.columns), np.int32)  # The candidate index plus 1, or 0.
    distances = np.empty((len(lp.candidates), 2))  # To the floor and to the ceiling.
    for k in range(len(distances)):
        column = int(lp.candidates[k].column)
        candidate_ids[column], distances[k, DOWN] = k + 1, lp.columns[column].value % 1
        distances[k, UP] = 1 - distances[k, DOWN]
    cost_unit = _compute_cost_unit(lp)

    effects, degrees = np.zeros((len(distances), 2), ROUNDING_EFFECT), np.zeros(len(distances))
    constraints = np.empty((2 * len(lp.rows), CONSTRAINT_FEATURE_COUNT), np.float32)
    edges = np.empty((2 * len(lp.coefficients), EDGE_FEATURE_COUNT), np.float32)
    endpoints = np.empty((2, len(edges)), np.int32)
    repairs, entries = np.empty(2, REPAIR), np.empty(len(distances), np.int32)
    constraint_count = edge_count = 0
    for i in range(len(lp.rows)):
        row = lp.rows[i]
        entry_count, max_coefficient = _find_entries(lp, i, candidate_ids, entries, degrees)
        if min(row.upper - row.activity, row.activity - row.lower) >= max_coefficient:
            continue
        summary = _summarise_row(lp, i, candidate_ids, cost_unit, repairs)
        for sign, side in (-1.0, row.lower), (1.0, row.upper):
            slack = max(sign * (side - row.activity), 0.0) / summary.scale
            dual = max(-sign * row.dual, 0.0) * summary.scale / cost_unit
            loosening, tightening = repairs[int(sign < 0)], repairs[int(sign > 0)]
            first_edge = edge_count
            for entry in entries[:entry_count]:
                k = candidate_ids[lp.entry_columns[entry]] - 1
                weight = sign * lp.coefficients[entry] / summary.scale
                direction = int(weight > 0)
                violation = abs(weight) * distances[k, direction] - slack
                if violation > TOLERANCE:
                    _add_violation(effects[k, direction], violation, dual, loosening)
                    added_slack = abs(weight) * distances[k, 1 - direction]
                    opposite = effects[k, 1 - direction]
                    opposite.slack_dual_cost += added_slack * dual
                    opposite.slack_repair_cost += added_slack * min(dual, tightening.cost)
                    edges[edge_count, 0] = _apply_softsign(2 * weight)
                    edges[edge_count, 1] = abs(weight) * distances[k, DOWN] / summary.fractionality
                    edges[edge_count, 2] = _apply_softsign(2 * violation)
                    endpoints[0, edge_count], endpoints[1, edge_count] = k, constraint_count
                    edge_count += 1
            if edge_count > first_edge:
                features = (
                    4.0 * (row.upper - row.lower < TOLERANCE),
                    4 * slack,
                    dual,
                    sign * side / summary.scale,
                    loosening.cost,
                    loosening.capacity / 16,
                    tightening.cost,
                    tightening.capacity / 16,
                    summary.unfixed_count / 16,
                    entry_count / 4,
                    summary.fractionality,
                    sign * summary.cost / 8,
                )
                _write_features(constraints[constraint_count], 0, features)
                constraint_count += 1

    constraints = constraints[:constraint_count]
    _normalise_features(constraints, CONSTRAINT_FEATURE_COUNT // 2)
    return BipartiteGraph(
        _build_candidate_features(lp, search, distances, effects, degrees, cost_unit),
        constraints,
        edges[:edge_count],
        endpoints[0, :edge_count],
        endpoints[1, :edge_count],
    )


@jitable
def _compute_cost_unit(lp: Relaxation) -> float:
    """Estimate the cost of repairing one row, from the duals and the candidates' costs."""
    dual_sum = dual_count = cost_sum = 0.0
    for i in range(len(lp.rows)):
        start, stop = lp.row_offsets[i], lp.row_offsets[i + 1]
        if lp.rows[i].dual != 0 and stop > start:
            norm = 0.0
            for entry in range(start, stop):
                norm += abs(lp.coefficients[entry])
            dual_sum += abs(lp.rows[i].dual) * norm / (stop - start)
            dual_count += 1
    for k in range(len(lp.candidates)):
        cost_sum += abs(lp.columns[int(lp.candidates[k].column)].cost)
    cost_unit = dual_sum / max(dual_count, 1.0) + 0.1 * cost_sum / len(lp.candidates)
    return cost_unit if cost_unit > 1e-9 else 1.0


@jitable
def _find_entries(
    lp: Relaxation, row: int, candidate_ids: np.ndarray, entries: np.ndarray, degrees: np.ndarray
) -> tuple[int, float]:
    """Write the candidates' entries in `row` to `entries`, and increment their `degrees`.

    Returns their count, and their maximum absolute coefficient.
    """
    count, max_coefficient = 0, -math.inf
    for entry in range(lp.row_offsets[row], lp.row_offsets[row + 1]):
        candidate_id = candidate_ids[lp.entry_columns[entry]]
        if candidate_id and lp.coefficients[entry] != 0 and count < len(entries):
            entries[count] = entry
            max_coefficient = max(max_coefficient, abs(lp.coefficients[entry]))
            degrees[candidate_id - 1] += 1
            count += 1
    return count, max_coefficient


@jitable
def _summarise_row(
    lp: Relaxation, row: int, candidate_ids: np.ndarray, cost_unit: float, repairs: np.ndarray
) -> RowSummary:
    """Also write `repairs[DOWN]` and `repairs[UP]`, for decreasing and increasing the activity."""
    norm = unfixed_count = fractionality = cost = 0.0
    for direction in DOWN, UP:
        repairs[direction].cost, repairs[direction].capacity = math.inf, 0.0
    for entry in range(lp.row_offsets[row], lp.row_offsets[row + 1]):
        j, weight = lp.entry_columns[entry], lp.coefficients[entry]
        column = lp.columns[j]
        can_increase = column.upper - column.value > TOLERANCE
        can_decrease = column.value - column.lower > TOLERANCE
        if not (can_increase or can_decrease or candidate_ids[j]) or weight == 0:
            continue
        norm, unfixed_count = norm + abs(weight), unfixed_count + 1
        cost += weight * column.cost / cost_unit
        if candidate_ids[j]:
            fractionality += abs(weight) * (column.value % 1)
        elif can_increase != can_decrease:
            repair = repairs[int(can_increase == (weight > 0))]
            reduced_cost = abs(column.reduced_cost) / cost_unit
            repair.cost = min(repair.cost, reduced_cost / abs(weight))
            repair.capacity += abs(weight) / (reduced_cost + 0.25)
    scale = norm / unfixed_count
    for direction in DOWN, UP:
        repairs[direction].cost = min(repairs[direction].cost * scale, MAX_REPAIR_COST)
        repairs[direction].capacity /= scale
    return RowSummary(scale, unfixed_count, fractionality / scale, cost / norm)


@jitable
def _add_violation(effect: np.record, violation: float, dual: float, repair: np.record) -> None:
    effect.row_count += 1
    effect.violation += violation
    effect.dual_cost += violation * dual
    effect.repair_cost += violation * min(repair.cost, 2.0)
    effect.max_repair_cost = max(effect.max_repair_cost, violation * repair.cost)
    effect.scarcity += violation / (repair.capacity + 1)


@jitable
def _build_candidate_features(
    lp: Relaxation,
    search: SearchState,
    distances: np.ndarray,
    effects: np.ndarray,
    degrees: np.ndarray,
    cost_unit: float,
) -> np.ndarray:
    table = np.empty((len(distances), CANDIDATE_FEATURE_COUNT), np.float32)
    has_cutoff = search.cutoff_bound < MAX_MAGNITUDE
    gap = max(search.cutoff_bound - search.node_bound, 0.0) if has_cutoff else 0.0
    bound_gain = max(search.node_bound - search.root_bound, 0.0)
    search_features = (
        search.depth / 8,
        len(distances) / 32,
        4.0 * has_cutoff,
        gap / cost_unit / 4,
        gap / (bound_gain + 0.01 * gap + 1e-9 * cost_unit),
        max(search.node_bound - search.global_bound, 0.0) / cost_unit,
    )
    for k in range(len(distances)):
        candidate, down, up = lp.candidates[k], distances[k, DOWN], distances[k, UP]
        column = lp.columns[int(candidate.column)]
        down_cost = candidate.down_pseudocost * down / cost_unit
        up_cost = candidate.up_pseudocost * up / cost_unit
        variable_features = (
            4 * (down - up),
            8 * down * up,
            min(column.upper - column.lower, 100.0) - 1,
            column.cost / cost_unit / 4,
            degrees[k] / 16,
            candidate.branching_count / 2,
            down_cost,
            up_cost,
            math.sqrt(abs(down_cost * up_cost)),
            2 * (candidate.incumbent - column.value),
            2 * (candidate.average - column.value),
        )
        offset = _write_features(table[k], 0, variable_features)
        for direction in DOWN, UP:
            effect = effects[k, direction]
            rounding_features = (
                effect.row_count / 8,
                effect.violation / 4,
                effect.dual_cost / 4,
                effect.repair_cost / 2,
                effect.max_repair_cost,
                effect.scarcity,
                effect.slack_dual_cost / 4,
                effect.slack_repair_cost / 2,
            )
            offset = _write_features(table[k], offset, rounding_features)
        _write_features(table[k], 2 * offset, search_features)
    _normalise_features(table, (CANDIDATE_FEATURE_COUNT - len(search_features)) // 2)
    return table


@jitable
def _write_features(row: np.ndarray, offset: int, features: tuple[float, ...]) -> int:
    """Write the clipped `features` to `row` at `offset`, and return the next offset."""
    for feature in features:
        row[offset] = min(max(feature, -MAX_MAGNITUDE), MAX_MAGNITUDE)
        offset += 1
    return offset


@jitable
def _normalise_features(table: np.ndarray, count: int) -> None:
    """Append to the first `count` columns their ratios to the column's mean magnitude.

    Then apply the softsign function to all of `table`.
    """
    scales = np.zeros(count, np.float32)
    for i in range(len(table)):
        for j in range(count):
            scales[j] += abs(table[i, j])
    for j in range(count):
        scales[j] = 1 / (scales[j] / max(len(table), 1) + 1e-4)
    for i in range(len(table)):
        for j in range(count):
            table[i, count + j] = table[i, j] * scales[j]
        for j in range(table.shape[1]):
            table[i, j] = _apply_softsign(table[i, j])


@jitable
def _apply_softsign(value: float) -> float:
    return value / (1 + abs(value))
