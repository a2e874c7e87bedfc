"""Action masks that an environment supplies as `observation["action_mask"]`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tandem.errors import EnvError
from tandem.ops.arrays import Array, get_namespace
from tandem.spaces.actions import ActionCodec
from tandem.spaces.observations import Field

MASK_KEY = "action_mask"


@dataclass(frozen=True)
class ObservationMask:
    """The fields under the key `action_mask`, and how many flags each contributes."""

    fields: tuple[Field, ...]
    flag_counts: tuple[int, ...]

    def select_flags(self, arrays: Sequence[Array]) -> Array:
        """Join `arrays`, one `(..., *field.shape)` for each field, as `(..., mask_size)`."""
        parts = []
        for field, count, values in zip(self.fields, self.flag_counts, arrays, strict=True):
            size = math.prod(field.shape)
            flattened = values.reshape(*values.shape[: values.ndim - len(field.shape)], size)
            parts.append(flattened[..., size - count :])
        return get_namespace(parts[0]).concatenate(parts, axis=-1)


def select_mask_fields(fields: Sequence[Field], actions: ActionCodec) -> tuple[Field, ...]:
    """Return the `fields` under the outermost key `action_mask`, if `actions` can be masked."""
    depths = {field: field.path.index(MASK_KEY) for field in fields if MASK_KEY in field.path}
    if not (depths and actions.mask_size):
        return ()
    return tuple(field for field, depth in depths.items() if depth == min(depths.values()))


def find_observation_mask(fields: Sequence[Field], actions: ActionCodec) -> ObservationMask | None:
    """Return the mask among `fields`, if one has a flag for each choice of `actions`."""
    mask_fields = select_mask_fields(fields, actions)
    # A frame stack adds a leading axis, whose last entry is the current mask.
    for first_axis in 0, 1:
        counts = tuple(math.prod(field.shape[first_axis:]) for field in mask_fields)
        if counts and sum(counts) == actions.mask_size:
            return ObservationMask(mask_fields, counts)
    return None


def validate_observation_mask(fields: Sequence[Field], actions: ActionCodec) -> None:
    """Reject an `action_mask` among `fields` that cannot be applied to `actions`."""
    mask_fields = select_mask_fields(fields, actions)
    if mask_fields and find_observation_mask(fields, actions) is None:
        flag_count = sum(math.prod(field.shape) for field in mask_fields)
        raise EnvError(
            f"{mask_fields[0].name} has {flag_count} flags, and {actions.space} needs "
            f"{actions.mask_size}, one for each choice of each dimension. Correct the mask, or "
            "rename the key if it is not an action mask."
        )
