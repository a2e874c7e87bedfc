"""Standard families of random instances, after Gasse et al. (2019) and Scavuzzo et al. (2022)."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta
from numpy.random import Generator
from pyscipopt import Expr, Model, Variable, quicksum

from tandem.errors import SettingError
from tandem.settings import Decay, Fraction, Positive, Settings, setting

Size = Annotated[int, Meta(ge=1, le=1_000_000)]
type Bundle = tuple[int, ...]

MAX_ENTRIES = 20_000_000


@dataclass(frozen=True, kw_only=True)
class InstanceFamily(Settings):
    """A distribution of instances. The fields of a subclass are its sizes."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.entry_count > MAX_ENTRIES:
            raise SettingError(
                f"These sizes require {self.entry_count:,} coefficients, and the limit is "
                f"{MAX_ENTRIES:,}. Decrease them."
            )

    @property
    @abstractmethod
    def entry_count(self) -> int:
        """The approximate number of coefficients in an instance."""

    @abstractmethod
    def populate_model(self, model: Model, rng: Generator) -> None:
        """Add an instance sampled with `rng` to the empty `model`."""


def _add_variables(
    model: Model, prefix: str, costs: Iterable[float], variable_type: str = "B"
) -> list[Variable]:
    return [model.addVar(f"{prefix}{i}", variable_type, ub=1, obj=c) for i, c in enumerate(costs)]


def _sum_weighted(variables: Iterable[Variable], weights: np.ndarray) -> Expr:
    return quicksum(w * x for w, x in zip(weights.tolist(), variables, strict=True))


@dataclass(frozen=True, kw_only=True)
class SetCover(InstanceFamily):
    """Set cover: cover every row with columns of minimum total cost."""

    name: ClassVar[str] = "setcover"
    rows: Size = setting(500, "Number of elements to cover.")
    columns: Size = setting(1000, "Number of sets.")
    density: Fraction = setting(0.05, "Fraction of non-zero entries in the matrix.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.entry_count < max(self.rows, 2 * self.columns):
            raise SettingError(
                f"density={self.density} is too low for one entry per row and two per column. "
                "Increase density, or rows and columns."
            )

    @property
    def entry_count(self) -> int:
        return int(self.rows * self.columns * self.density)

    def populate_model(self, model: Model, rng: Generator) -> None:
        unassigned_count = self.entry_count - 2 * self.columns
        set_sizes = np.full(self.columns, 2)
        while unassigned_count:  # Repeats only if a column overflows.
            indices = rng.choice(np.flatnonzero(set_sizes < self.rows), unassigned_count)
            set_sizes += np.bincount(indices, minlength=self.columns)
            unassigned_count = np.maximum(set_sizes - self.rows, 0).sum()
            set_sizes = np.minimum(set_sizes, self.rows)
        variables = _add_variables(model, "x", rng.integers(1, 101, self.columns))
        variables_by_row: list[list[Variable]] = [[] for _ in range(self.rows)]
        uncovered_rows = rng.permutation(self.rows)
        for variable, size in zip(variables, set_sizes, strict=True):
            required_rows, uncovered_rows = uncovered_rows[:size], uncovered_rows[size:]
            sampled_rows = rng.choice(self.rows, size, replace=False)
            other_rows = sampled_rows[~np.isin(sampled_rows, required_rows)]
            for row in [*required_rows, *other_rows][:size]:
                variables_by_row[row].append(variable)
        for row_variables in variables_by_row:
            model.addCons(quicksum(row_variables) >= 1)


@dataclass(frozen=True, kw_only=True)
class Auction(InstanceFamily):
    """Combinatorial auction: accept bids on disjoint bundles, with maximum revenue."""

    name: ClassVar[str] = "auction"
    items: Annotated[int, Meta(ge=2)] = setting(100, "Number of items.")
    bids: Size = setting(500, "Number of bids. Each bidder makes up to six.")
    growth: Decay = setting(0.7, "Probability of adding another item to a bundle.")

    @property
    def entry_count(self) -> int:
        return self.items**2 + 5 * self.bids

    def populate_model(self, model: Model, rng: Generator) -> None:
        values = rng.uniform(1, 100, self.items)
        affinity = np.triu(rng.random((self.items, self.items)), 1)
        affinity += affinity.T
        affinity /= affinity.sum(0)
        variables_by_item: list[list[Variable]] = [[] for _ in range(self.items)]
        while (bid_count := model.getNVars()) < self.bids:
            bids = list(self._sample_bids(values, affinity, rng))[: min(6, self.bids - bid_count)]
            variables = _add_variables(model, f"x{bid_count}_", (price for _, price in bids))
            for variable, (bundle, _) in zip(variables, bids, strict=True):
                for item in bundle:
                    variables_by_item[item].append(variable)
            if len(bids) > 2:
                variables_by_item.append(variables)  # A dummy item makes them mutually exclusive.
        for item_variables in filter(None, variables_by_item):
            model.addCons(quicksum(item_variables) <= 1)
        model.setMaximize()

    def _sample_bids(
        self, values: np.ndarray, affinity: np.ndarray, rng: Generator
    ) -> Iterator[tuple[Bundle, float]]:
        """Yield one bidder's main bundle and then its substitutes, each with its price."""
        interest = rng.random(self.items)
        private_values = values + 50 * (2 * interest - 1)

        def sample_bundle(first_item: int, size: int) -> Bundle:
            bundle = [first_item]
            while len(bundle) < size:
                weights = interest * affinity[bundle].mean(0)
                weights[bundle] = 0
                bundle.append(rng.choice(self.items, p=weights / weights.sum()))
            return tuple(sorted(bundle))

        def compute_price(bundle: Bundle) -> float:
            return private_values[list(bundle)].sum() + len(bundle) ** 1.2

        size = min(rng.geometric(1 - self.growth), self.items)
        main_bundle = sample_bundle(rng.choice(self.items, p=interest / interest.sum()), size)
        if (main_price := compute_price(main_bundle)) < 0:
            return
        yield main_bundle, main_price
        substitutes = {sample_bundle(item, size) for item in main_bundle} - {main_bundle}
        min_value = values[list(main_bundle)].sum() / 2
        for bundle in sorted(substitutes, key=compute_price, reverse=True):
            price = compute_price(bundle)
            if values[list(bundle)].sum() >= min_value and 0 <= price <= 1.5 * main_price:
                yield bundle, price


@dataclass(frozen=True, kw_only=True)
class FacilityLocation(InstanceFamily):
    """Capacitated facility location: open sites and serve every customer at minimum cost."""

    name: ClassVar[str] = "facility"
    customers: Size = setting(35, "Number of customers.")
    sites: Size = setting(35, "Number of candidate sites.")
    ratio: Positive = setting(5.0, "Ratio of total capacity to total demand.")
    splittable: bool = setting(False, "Allow several sites to serve one customer.")

    @property
    def entry_count(self) -> int:
        return 4 * self.customers * self.sites

    def populate_model(self, model: Model, rng: Generator) -> None:
        displacements = rng.random((self.customers, 1, 2)) - rng.random((self.sites, 2))
        demands, sizes = rng.integers(5, 36, self.customers), rng.integers(10, 161, self.sites)
        fixed_costs = rng.integers(100, 111, self.sites) * sizes**0.5
        fixed_costs += rng.integers(0, 91, self.sites)
        capacities = np.floor(self.ratio * sizes * demands.sum() / sizes.sum())
        transport_costs = 10 * demands[:, None] * np.linalg.norm(displacements, axis=-1)
        assignments = [
            _add_variables(model, f"x{i}_", costs, "C" if self.splittable else "B")
            for i, costs in enumerate(transport_costs)
        ]
        sites = _add_variables(model, "y", np.floor(fixed_costs))
        for customer_assignments in assignments:
            model.addCons(quicksum(customer_assignments) >= 1)
        for site, capacity, *site_assignments in zip(sites, capacities, *assignments, strict=True):
            model.addCons(_sum_weighted(site_assignments, demands) <= float(capacity) * site)
        model.addCons(_sum_weighted(sites, capacities) >= float(demands.sum()))
        for customer_assignments in assignments:
            for assignment, site in zip(customer_assignments, sites, strict=True):
                model.addCons(assignment <= site)


@dataclass(frozen=True, kw_only=True)
class IndependentSet(InstanceFamily):
    """Maximum independent set in a Barabási-Albert graph."""

    name: ClassVar[str] = "indset"
    nodes: Size = setting(750, "Number of graph nodes.")
    affinity: Size = setting(4, "Number of earlier nodes that each new node is attached to.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nodes <= self.affinity:
            raise SettingError(f"nodes={self.nodes} must exceed affinity={self.affinity}.")

    @property
    def entry_count(self) -> int:
        return 2 * self.nodes * self.affinity

    def populate_model(self, model: Model, rng: Generator) -> None:
        neighbours = self._sample_graph(rng)
        variables = _add_variables(model, "x", np.ones(self.nodes))
        edges = {(a, b) for a in range(self.nodes) for b in neighbours[a] if a < b}
        cliques = [clique for clique in _partition_into_cliques(neighbours) if len(clique) > 1]
        edges -= {pair for clique in cliques for pair in combinations(sorted(clique), 2)}
        for nodes in [*cliques, *sorted(edges)]:
            model.addCons(quicksum(variables[node] for node in nodes) <= 1)
        model.setMaximize()

    def _sample_graph(self, rng: Generator) -> list[set[int]]:
        neighbours: list[set[int]] = [set() for _ in range(self.nodes)]
        endpoints: list[int] = []  # Each node occurs once per incident edge.
        for node in range(self.affinity, self.nodes):
            neighbours[node] = set() if endpoints else set(range(node))
            while len(neighbours[node]) < self.affinity:
                neighbours[node].add(endpoints[rng.integers(len(endpoints))])
            for neighbour in sorted(neighbours[node]):
                neighbours[neighbour].add(node)
                endpoints += node, neighbour
        return neighbours


def _partition_into_cliques(neighbours: list[set[int]]) -> Iterator[set[int]]:
    def sort_by_degree(nodes: Iterable[int]) -> list[int]:
        return sorted(nodes, key=lambda node: (-len(neighbours[node]), node))

    unassigned = set(range(len(neighbours)))
    for centre in sort_by_degree(unassigned):
        if centre in unassigned:
            clique = {centre}
            for node in sort_by_degree(neighbours[centre] & unassigned):
                if clique <= neighbours[node]:
                    clique.add(node)
            unassigned -= clique
            yield clique


@dataclass(frozen=True, kw_only=True)
class Knapsack(InstanceFamily):
    """Multiple knapsack: pack the maximum total weight into several bins."""

    name: ClassVar[str] = "knapsack"
    items: Size = setting(100, "Number of items.")
    bins: Size = setting(6, "Number of bins.")

    @property
    def entry_count(self) -> int:
        return 2 * self.items * self.bins

    def populate_model(self, model: Model, rng: Generator) -> None:
        weights = rng.integers(10, 20, self.items)
        low, high = (int(fraction * weights.sum() / self.bins) for fraction in (0.4, 0.6))
        capacities = rng.integers(low, max(high, low + 1), self.bins - 1).tolist()
        capacities.append(max(0, weights.sum() // 2 - sum(capacities)))
        assignments = [_add_variables(model, f"x{index}_", weights) for index in range(self.bins)]
        for bin_assignments, capacity in zip(assignments, capacities, strict=True):
            model.addCons(_sum_weighted(bin_assignments, weights) <= capacity)
        for item_assignments in zip(*assignments, strict=True):
            model.addCons(quicksum(item_assignments) <= 1)
        model.setMaximize()


FAMILIES: dict[str, type[InstanceFamily]] = {
    family.name: family
    for family in (SetCover, Auction, FacilityLocation, IndependentSet, Knapsack)
}
