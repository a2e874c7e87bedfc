"""The file of a comparison of branching rules, which a report reads without the solver."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from tandem import storage
from tandem.settings import Count, NonNegative


@dataclass(frozen=True)
class RuleSummary:
    """The results of one rule. `seconds` and `nodes` are shifted geometric means."""

    seconds: float
    nodes: float
    wins: int
    solve_seconds: list[NonNegative]
    """The solve time of each instance that the rule solved."""


@dataclass(frozen=True)
class ComparisonFile:
    """The number of instances, and the summary of each rule by name."""

    instances: Count
    rules: dict[str, RuleSummary]

    def write_file(self, path: Path) -> None:
        """Write the comparison to `path`."""
        storage.write_json(path, "comparison", self)

    @classmethod
    def read_file(cls, path: Path) -> Self:
        """Read and validate the comparison at `path`."""
        with storage.translate_format_errors(path):
            return msgspec.convert(storage.read_json(path, "comparison"), cls)
