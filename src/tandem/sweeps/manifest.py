"""`sweep.json`: the identity of a sweep, and the state of its runs and trials."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import msgspec

from tandem import storage
from tandem.settings import JsonObject

type RunState = Literal["running", "done", "pruned", "failed"]


@dataclass(frozen=True)
class RunOutcome:
    """The state of one run when its worker last ended."""

    name: str
    """The run's directory, relative to the sweep's."""
    seed: int
    state: RunState
    steps: int = 0
    score: float | None = None
    error: str | None = None

    def __str__(self) -> str:
        score = "" if self.score is None else f", score {self.score:,.2f}"
        cause = f": {self.error.splitlines()[-1]}" if self.error else ""
        return f"{self.name}: {self.state} at {self.steps:,} steps{score}{cause}"


@dataclass
class Trial:
    """One combination of settings in a search."""

    name: str
    settings: JsonObject
    state: RunState = "running"
    score: float | None = None
    """The mean score of its seeds. It is an intermediate value unless `state` is "done"."""
    milestones: dict[int, float] = field(default_factory=dict)
    """The intermediate score after each tenth of each seed's steps."""


@dataclass
class SweepManifest:
    """The contents of `sweep.json`. The field names are stored keys."""

    identity: JsonObject
    """Everything that determines the training data, the updates or the scores."""
    runs: dict[str, RunOutcome] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the manifest of the sweep in `directory`."""
        with storage.translate_format_errors(file := directory / storage.SWEEP_FILE):
            return msgspec.convert(storage.read_json(file, "sweep"), cls, str_keys=True)

    def save(self, directory: Path) -> None:
        """Write the manifest into `directory`, atomically."""
        storage.write_json(directory / storage.SWEEP_FILE, "sweep", self)

    def get_best_trial(self) -> Trial | None:
        """Return the completed trial with the highest score, if there is one."""
        trials = (
            trial for trial in self.trials if trial.state == "done" and trial.score is not None
        )
        return max(trials, key=lambda trial: trial.score or 0.0, default=None)
