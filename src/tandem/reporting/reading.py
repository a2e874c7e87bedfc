"""Reads a run directory for a report. The run may be in progress."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from tandem import algorithms, storage
from tandem.envs.arguments import redact_env_kwargs
from tandem.envs.description import Json
from tandem.envs.format_1 import upgrade_env_name
from tandem.errors import SettingError
from tandem.runs.config import read_toml
from tandem.runs.loggers import read_metrics
from tandem.runs.options import RunOptions
from tandem.settings import REMOVED_SETTINGS, JsonObject, validate_value
from tandem.storage import CONFIG_FILE, METRICS_FILE

BRANCHING_ALGORITHM = "branch"
SOURCE_KEYS = {
    *("env", "env_kwargs", "env_identity", "instances"),
    *("evaluated_in", "eval_env_identity", "demos", "demos_checksum"),
}
"""Keys of `config.toml` that are compared as a `DataSource`."""
IGNORED_KEYS = {*RunOptions.get_field_types(), "minutes"} - {"horizon", "eval_max_steps"}
"""Runs that differ only in these keys belong to one experiment."""


class DataSource(NamedTuple):
    """An environment, a dataset or a set of MILP instances."""

    label: str
    """Its description in the report, without secrets."""
    identity: Json
    """Comparable with `find_difference`. None if the run was stored in format version 1."""


class _RecordedKeys(msgspec.Struct):
    """The keys of `config.toml` whose types a report relies on."""

    algorithm: str
    env: str = ""
    env_kwargs: list[str] = []
    env_identity: str | None = None
    evaluated_in: str | None = None
    eval_env_identity: str | None = None
    demos: str | None = None
    demos_checksum: str | None = None
    instances: str | None = None
    seed: int | None = None
    steps: int = 0
    stop_at: float | None = None


@dataclass(frozen=True)
class RunRecord:
    """The configuration and the metrics of one run."""

    name: str
    seed: int | None
    task: DataSource
    sources: dict[str, DataSource]
    """The evaluation environment and the demonstrations, if any, by setting name."""
    settings: JsonObject
    rows: list[dict[str, float]]
    target_steps: int
    stop_at: float | None

    @property
    def steps(self) -> int:
        """The environment steps at the last report."""
        return int(self.rows[-1]["steps"]) if self.rows else 0

    @property
    def is_unfinished(self) -> bool:
        """Whether the run has reached neither its steps nor its `stop_at`."""
        score = self.get_latest_value("eval_return")
        has_reached_goal = self.stop_at is not None and score is not None and score >= self.stop_at
        return self.steps < self.target_steps and not has_reached_goal

    @property
    def is_untrained(self) -> bool:
        """Whether the run reports that it has made no update."""
        return self.get_latest_value("updates") == 0

    def get_latest_value(self, metric: str) -> float | None:
        """Return the last recorded value of `metric`, if there is one."""
        return next((row[metric] for row in reversed(self.rows) if metric in row), None)

    def get_series(self, metric: str, x_metric: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of `x_metric` and `metric`, both of shape `(point_count,)`."""
        points = [
            (row[x_metric], row[metric]) for row in self.rows if metric in row and x_metric in row
        ]
        x, y = np.array(points, float).reshape(-1, 2).T
        return x, y


def read_run_record(name: str, directory: Path) -> RunRecord:
    """Read the run in `directory`, which the report calls `name`."""
    config = read_toml(directory / CONFIG_FILE)
    with storage.translate_format_errors(directory / CONFIG_FILE):
        keys = msgspec.convert(config, _RecordedKeys)
        if keys.algorithm == BRANCHING_ALGORITHM:
            label = "Branching" if keys.instances else "Branching on unrecorded instances"
            task = DataSource(label, keys.instances)
        else:
            task = _describe_env(keys.env, keys.env_kwargs, keys.env_identity)
        sources = {}
        if keys.evaluated_in:
            sources["evaluated_in"] = _describe_env(keys.evaluated_in, [], keys.eval_env_identity)
        if keys.demos:
            sources["demos"] = DataSource(keys.demos, keys.demos_checksum)
    rows = read_metrics(directory / METRICS_FILE)
    settings = _extract_settings(config)
    return RunRecord(name, keys.seed, task, sources, settings, rows, keys.steps, keys.stop_at)


def _describe_env(name: str, kwargs_texts: list[str], identity_text: str | None) -> DataSource:
    name = upgrade_env_name(name)
    identity: Json = (
        None if identity_text is None else {"name": name, "env": json.loads(identity_text)}
    )
    return DataSource(" ".join([name, *redact_env_kwargs(kwargs_texts)]), identity)


def _extract_settings(config: JsonObject) -> JsonObject:
    """Return the settings that define an experiment, as the current release would record them."""
    settings = {
        key: value for key, value in config.items() if key not in IGNORED_KEYS | SOURCE_KEYS
    }
    if config["algorithm"] in algorithms.NAMES:
        algorithm_class = algorithms.get_algorithm_class(config["algorithm"])
        field_types = algorithm_class.get_field_types()
        for name in REMOVED_SETTINGS.keys() - field_types.keys():
            settings.pop(name, None)
        for name, value in algorithm_class.get_legacy_values().items():
            # TOML omits None. Any other missing setting is newer than the run.
            if name not in settings and not _accepts_none(field_types[name]):
                settings[name] = value
    if settings.get("schedule", "constant") == "constant":
        settings.pop("horizon", None)
    else:
        settings.setdefault("horizon", config.get("steps"))
    return settings


def _accepts_none(annotation: object) -> bool:
    try:
        validate_value("", None, annotation)
    except SettingError:
        return False
    return True
