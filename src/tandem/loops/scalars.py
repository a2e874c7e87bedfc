"""Passes an algorithm's numeric settings to compiled code as inputs, so changes need no compile."""

import copy
import dataclasses
from typing import Self

import jax
import numpy as np

from tandem.loops.interfaces import Algorithm
from tandem.ops.arrays import Array, Scalar
from tandem.settings import Settings


def is_enabled(weight: Scalar) -> bool:
    """Return whether `weight` is non-zero. Only non-zero settings are traced."""
    return not isinstance(weight, int | float) or weight != 0


def get_static_names(algorithm: Algorithm) -> tuple[str, ...]:
    """Return the numeric settings of `algorithm` that are compile-time constants."""
    names, folded = tuple(algorithm.get_field_types()), algorithm.folded_values
    if vars(algorithm).keys() - {*names, "_provenance", "_passed_names"}:
        return names  # An attribute may derive from any setting, and is not part of the cache key.
    return (*algorithm.static_settings, *(n for n in folded if getattr(algorithm, n) in folded[n]))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TracedSettings[S: Settings]:
    """A pytree whose structure is the same for settings that differ only in non-zero numbers."""

    floats: Array
    integers: Array
    template: S = dataclasses.field(metadata={"static": True})
    names: tuple[tuple[str, ...], ...] = dataclasses.field(metadata={"static": True})

    @classmethod
    def from_settings(cls, settings: S, static_names: tuple[str, ...], dtype: str) -> Self:
        """Split `settings` into arrays of its numbers and a template without them.

        Args:
            settings: The settings to split.
            static_names: Fields that stay compile-time constants, as zeros and non-numbers do.
            dtype: The precision of the floats.
        """
        values = {
            field.name: getattr(settings, field.name)
            for field in settings.get_fields()
            if field.name not in static_names
        }
        floats, integers = (
            {name: value for name, value in values.items() if type(value) is number and value}
            for number in (float, int)
        )
        with np.errstate(over="ignore"):
            float_array = np.array(list(floats.values()), dtype)
        integer_array = np.array([min(x, 2**31 - 1) for x in integers.values()], np.int32)
        template = _replace_unchecked(settings, dict.fromkeys(floats | integers))
        return cls(float_array, integer_array, template, (tuple(floats), tuple(integers)))

    def to_settings(self) -> S:
        """Return the settings, with array scalars in place of their numbers."""
        arrays = zip(self.names, (self.floats, self.integers), strict=True)
        values = {name: array[i] for names, array in arrays for i, name in enumerate(names)}
        return _replace_unchecked(self.template, values)


def _replace_unchecked[S](settings: S, values: dict[str, Array | None]) -> S:
    changed = copy.copy(settings)
    vars(changed).update(values)
    return changed
