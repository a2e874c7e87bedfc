"""The column layout of an encoded observation row."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

from tandem.nn.encoders import FieldSlice
from tandem.spaces.observations import Field


@dataclass(frozen=True)
class ObservationLayout:
    """Named column ranges of a row: the action mask, the actor's fields, then critic-only fields.

    Attributes:
        mask: One flag for each discrete choice. Empty with continuous actions.
        features: All columns after the mask.
        actor: The prefix of the row that the actor receives, including the mask.
        field_slices: Each field's position in the whole row, in column order.
    """

    mask: slice
    features: slice
    actor: slice
    field_slices: dict[Field, FieldSlice]

    @classmethod
    def from_fields(
        cls, mask_size: int, actor_fields: Sequence[Field], critic_only_fields: Sequence[Field]
    ) -> Self:
        """Lay out `mask_size` flags, then `actor_fields`, then `critic_only_fields`."""
        fields = [*actor_fields, *critic_only_fields]
        starts = list(accumulate((field.size for field in fields), initial=mask_size))
        return cls(
            mask=slice(0, mask_size),
            features=slice(mask_size, starts[-1]),
            actor=slice(0, starts[len(actor_fields)]),
            field_slices={
                field: FieldSlice(start, field.encoded_shape)
                for field, start in zip(fields, starts[:-1], strict=True)
            },
        )

    @property
    def feature_count(self) -> int:
        """The number of columns in `features`."""
        return self.features.stop - self.features.start

    @property
    def feature_slices(self) -> dict[Field, FieldSlice]:
        """Each field's position relative to the start of `features`."""
        return {
            field: FieldSlice(columns.start - self.features.start, columns.shape)
            for field, columns in self.field_slices.items()
        }
