"""Compares a call with the stored run or sweep that it would resume."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from tandem.errors import SettingError
from tandem.settings import Settings
from tandem.storage import CONFIG_FILE, SWEEP_FILE

type RecordType = Literal["run", "sweep"]


def require_same_identity(
    directory: Path,
    record_type: RecordType,
    stored: Mapping[str, object],
    requested: Mapping[str, object],
) -> None:
    """Raise `SettingError`, naming each key of `requested` that has another value in `stored`."""
    names = [name for name in requested if stored.get(name) != requested[name]]
    if not names:
        return
    # Other differences are consequences of a different algorithm or environment.
    for primary_name in "algorithm", "env":
        if primary_name in names:
            names = [primary_name]
    differences = "; ".join(
        f"{name} is {stored.get(name)!r} there and {requested[name]!r} here" for name in names
    )
    raise build_mismatch_error(directory, record_type, differences)


def build_mismatch_error(
    directory: Path, record_type: RecordType, differences: str
) -> SettingError:
    """Return the error for a call that has `differences` from what is stored in `directory`."""
    record_file = CONFIG_FILE if record_type == "run" else SWEEP_FILE
    return SettingError(
        f"{directory} holds a different {record_type}: {differences}. "
        f"Pass the stored values, which are in {record_file}, or choose another out."
    )


def restore_settings[T: Settings](
    directory: Path, record_type: RecordType, stored: Mapping[str, object], settings: T
) -> T:
    """Return the `stored` settings, after checking them against the given ones of `settings`."""
    stored_values = settings.get_legacy_values() | dict(stored)
    require_same_identity(directory, record_type, stored_values, settings.get_given_values())
    return settings.from_stored(stored_values)
