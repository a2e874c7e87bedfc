"""The options of a sweep."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from tandem.settings import Auto, Settings, setting

BoundedCount = Annotated[int, Meta(ge=1, le=100_000)]


@dataclass(frozen=True, kw_only=True)
class SweepOptions(Settings):
    """The number of runs in a sweep, and how many train concurrently."""

    seeds: BoundedCount | Auto = setting(
        "auto", "Number of consecutive seeds, starting at seed. Auto is 5, or 1 for each trial."
    )
    trials: BoundedCount = setting(20, "Number of trials in a search.")
    jobs: BoundedCount | Auto = setting(
        "auto", "Number of concurrent worker processes. Auto uses every core."
    )
    together: Annotated[int, Meta(ge=1, le=256)] = setting(
        1, "Number of seeds that one process trains in a batch, with vmap."
    )
