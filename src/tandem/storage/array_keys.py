"""Migrates a trainer's state. Array keys are attribute paths, so a renamed field needs an entry."""

import re

import numpy as np

from tandem.settings import JsonObject
from tandem.storage.files import Arrays

VERSION_1_SEGMENTS = {
    "encoder.each": "encoder.frame_encoder",
    "time.network": "time_embedding.network",
    "time.frequencies": "time_embedding.frequencies",
    "outcome.head": "reward_head.head",
    "outcome.stem": "reward_head.stem",
    "outcome.lstm": "reward_head.lstm",
    "dynamics.code": "dynamics.action_encoder",
    "dynamics.change": "dynamics.transition",
    "dynamics.finish": "dynamics.output_layers",
    "inner.layers": "branch.layers",
    "around.kernel": "shortcut.kernel",
    "statistics.largest_reward": "statistics.max_abs_reward",
    "statistics.rewards.rows": "statistics.rewards.sample_count",
    "statistics.observations.0.rows": "statistics.observations.0.sample_count",
    "statistics.observations.1.rows": "statistics.observations.1.sample_count",
    "searches.made_at": "searches.update_count",
}
"""Runs of path segments. Each has a neighbouring segment, so users' own field names stay."""

VERSION_1_PREFIXES = {
    "acting.0": "agent.actor",
    "acting.1": "agent.normaliser",
    "previous": "previous_indices",
    "windows": "carry.history",
    "plans": "carry.chunk",
    "draws": "noise_states",
    "drawn.0": "pending_errors.0",
    "drawn.1": "pending_errors.1",
    "drawn": "pending_errors.0",
    "learner.errors": "pending_errors.1",
    "copies.target": "target_model",
    "copies.waiting": "pending_model",
}
"""The leading segments of a checkpoint's keys. The first match applies."""


def migrate_version_1_trainer(metadata: JsonObject, arrays: Arrays) -> tuple[JsonObject, Arrays]:
    """Return the `metadata` and `arrays` of an environment trainer in format version 2."""
    metadata = metadata | {"statistics_rows": metadata["measured"], "spaces": {}}
    migrated = {_rename_prefix(key): array for key, array in arrays.items()}
    if "drawn" in arrays and not metadata["updates"]:  # EfficientZero had sampled no rows yet.
        migrated["pending_errors.0"] = np.full_like(arrays["drawn"], -1)
    for key, mean in arrays.items():
        if match := re.fullmatch(r"(statistics\.observations\.\d+)\.mean", key):
            for name in "value", "margin":
                migrated[f"{match[1]}.majority.{name}"] = np.zeros_like(mean)
    return metadata, migrated


def _rename_prefix(key: str) -> str:
    for old, new in VERSION_1_PREFIXES.items():
        if f"{key}.".startswith(f"{old}."):
            return new + key.removeprefix(old)
    return key


def rename_version_1_key(key: str) -> str:
    """Return the key of format version 2 for an array `key` of version 1."""
    path = f".{key}."
    for old, new in VERSION_1_SEGMENTS.items():
        path = path.replace(f".{old}.", f".{new}.")
    return path[1:-1]
