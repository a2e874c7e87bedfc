"""Upgrades the contents of files that earlier releases wrote, after their checksum is verified."""

from collections.abc import Callable

import msgspec

from tandem.settings import JsonObject
from tandem.storage.array_keys import migrate_version_1_trainer, rename_version_1_key
from tandem.storage.files import Arrays

FORMAT_VERSION = 2

type Contents = tuple[JsonObject, Arrays]


def migrate_payload(file_type: str, version: int, metadata: JsonObject, arrays: Arrays) -> Contents:
    """Return the `metadata` and `arrays` of a file of format `version` in the current format."""
    for source_version in range(version, FORMAT_VERSION):
        metadata, arrays = MIGRATIONS[source_version](file_type, metadata, arrays)
    return metadata, arrays


def _migrate_from_version_1(file_type: str, metadata: JsonObject, arrays: Arrays) -> Contents:
    if file_type == "checkpoint" and "marks" in (run := msgspec.convert(metadata["run"], dict)):
        trainer = msgspec.convert(metadata["trainer"], dict)
        if "measured" in trainer:  # A custom trainer has a state of its own.
            trainer, arrays = migrate_version_1_trainer(trainer, arrays)
        metadata = metadata | {"run": _migrate_run_metadata(run), "trainer": trainer}
    return metadata, {rename_version_1_key(key): array for key, array in arrays.items()}


def _migrate_run_metadata(run: JsonObject) -> JsonObject:
    marks = msgspec.convert(run["marks"], dict)
    return {
        "identity": run["identity"],
        "steps": run["steps"],
        "loop": {
            "elapsed_seconds": marks["seconds"],
            "last_report_step": marks["reported"],
            "last_evaluation_step": marks["evaluated"],
            "evaluation_step_count": marks["evaluation_length"],
            "is_pretraining_reported": marks["prepared"],
        },
        "scores": {"step": marks["scored"], "score": marks["score"], "method": None},
    }


MIGRATIONS: dict[int, Callable[[str, JsonObject, Arrays], Contents]] = {1: _migrate_from_version_1}
