"""The settings that a search varies, as Optuna distributions."""

import itertools
import math
import random
from collections.abc import Mapping, Sequence
from functools import partial

from tandem.errors import SettingError, require_extra
from tandem.loops.interfaces import Algorithm
from tandem.settings import JsonObject, convert_to_json, reject_unknown_names, validate_value

with require_extra("search"):
    from optuna.distributions import (
        BaseDistribution,
        CategoricalDistribution,
        FloatDistribution,
        IntDistribution,
    )

MAX_MUTATIONS = 1000
MIN_LOGARITHMIC_RATIO = 10

type SearchPoint = dict[str, float]
"""Optuna's parameters: a value for each range, and an index for each list of choices."""


class SearchSpace:
    """The validated `search` argument for `algorithm`.

    A tuple is a range, which is logarithmic if its bounds differ by a factor of 10 or more.
    A list holds discrete choices.
    """

    def __init__(self, algorithm: Algorithm, search: Mapping[str, object]):
        if not isinstance(search, Mapping):
            raise SettingError(f"search cannot be {search!r}. Pass a dict of ranges and choices.")
        reject_unknown_names(search, field_types := algorithm.get_field_types())
        self.distributions: dict[str, BaseDistribution] = {}
        self.identity: dict[str, str] = {}
        self._choices: dict[str, list[object]] = {}
        for name, domain in search.items():
            if not (isinstance(domain, list | tuple) and domain):
                raise SettingError(
                    f"search[{name!r}] cannot be {domain!r}. "
                    "Pass a range (low, high), or a list of choices."
                )
            values = convert_to_json(
                [validate_value(name, value, field_types[name]) for value in domain]
            )
            if isinstance(domain, tuple):
                self.identity[name] = repr(tuple(values))
                self.distributions[name] = _build_range(name, values)
            else:
                self.identity[name] = repr(values)
                choices = [value for i, value in enumerate(values) if value not in values[:i]]
                self._choices[name] = choices
                self.distributions[name] = CategoricalDistribution(range(len(choices)))

    def decode_point(self, point: SearchPoint) -> JsonObject:
        """Return the settings at `point`."""
        return {
            name: self._choices[name][int(value)] if name in self._choices else value
            for name, value in point.items()
        }

    def encode_settings(self, settings: JsonObject) -> SearchPoint:
        """Return the point of `settings`."""
        return {
            name: self._choices[name].index(value) if name in self._choices else value
            for name, value in settings.items()
        }

    def avoid_failures(
        self,
        point: SearchPoint,
        successes: Sequence[SearchPoint],
        failures: Sequence[SearchPoint],
        rng: random.Random,
    ) -> SearchPoint:
        """Return `point`, unless it is nearer to one of `failures` than to any of `successes`.

        In that case, return a random point between its nearest success and another success.
        """
        if len(successes) < 2 or not failures:
            return point
        compute_distance = partial(self._compute_distance, point)
        nearest_success, *other_successes = sorted(successes, key=compute_distance)
        if compute_distance(nearest_success) <= min(map(compute_distance, failures)):
            return point
        other_success, fraction = rng.choice(other_successes), rng.uniform(0, 0.5)
        return {
            name: self._interpolate_value(name, value, other_success[name], fraction)
            for name, value in nearest_success.items()
        }

    def find_untried_point(
        self, start: SearchPoint, tried_points: Sequence[SearchPoint], rng: random.Random
    ) -> SearchPoint | None:
        """Return a point near `start` that is not in `tried_points`, or None if there is none."""
        tried_keys = {frozenset(point.items()) for point in tried_points}
        point = dict(start)
        for _ in range(MAX_MUTATIONS):
            if frozenset(point.items()) not in tried_keys:
                return point
            name = rng.choice(list(self.distributions))
            point[name] = self._sample_value(name, rng)
        # The random walk found nothing, so the space is finite and almost exhausted.
        for values in itertools.product(*map(self._list_values, self.distributions)):
            point = dict(zip(self.distributions, values, strict=True))
            if frozenset(point.items()) not in tried_keys:
                return point
        return None

    def _compute_distance(self, first: SearchPoint, second: SearchPoint) -> float:
        """Return the L1 distance between two points, where each setting contributes at most 1."""
        distance = 0.0
        for name, distribution in self.distributions.items():
            if isinstance(distribution, FloatDistribution | IntDistribution):
                values = first[name], second[name], distribution.low, distribution.high
                x, y, low, high = map(math.log, values) if distribution.log else values
                distance += abs(x - y) / (high - low)
            else:
                distance += first[name] != second[name]
        return distance

    def _interpolate_value(self, name: str, start: float, end: float, fraction: float) -> float:
        distribution = self.distributions[name]
        if not isinstance(distribution, FloatDistribution | IntDistribution):
            return start
        if distribution.log:
            value = start * (end / start) ** fraction
        else:
            value = start + (end - start) * fraction
        value = min(max(value, distribution.low), distribution.high)  # Rounding may overshoot.
        return round(value) if isinstance(distribution, IntDistribution) else value

    def _sample_value(self, name: str, rng: random.Random) -> float:
        if not isinstance(distribution := self.distributions[name], FloatDistribution):
            return rng.choice(self._list_values(name))
        return self._interpolate_value(name, distribution.low, distribution.high, rng.random())

    def _list_values(self, name: str) -> Sequence[float]:
        if isinstance(distribution := self.distributions[name], IntDistribution):
            return range(distribution.low, distribution.high + 1)
        if isinstance(distribution, FloatDistribution):
            return distribution.low, distribution.high
        return range(len(self._choices[name]))


def _build_range(name: str, bounds: list[float]) -> BaseDistribution:
    are_numbers = all(type(bound) in (int, float) for bound in bounds)
    if len(bounds) != 2 or not are_numbers or bounds[0] >= bounds[1]:
        raise SettingError(
            f"search[{name!r}] cannot be {tuple(bounds)!r}: a range is a lower and a higher "
            "number. For discrete choices, pass a list."
        )
    low, high = bounds
    is_logarithmic = 0 < MIN_LOGARITHMIC_RATIO * low <= high
    if isinstance(low, int):
        return IntDistribution(low, int(high), log=is_logarithmic)
    return FloatDistribution(low, high, log=is_logarithmic)
