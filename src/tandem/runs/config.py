"""Reads and writes settings as TOML."""

import io
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

import tomli_w

from tandem import storage
from tandem.errors import SettingError, StorageError
from tandem.settings import JsonObject

RECORD_KEYS = (
    "env",
    "env_identity",
    "evaluated_in",
    "eval_env_identity",
    "demos_checksum",
    "instances",
    "own_networks",
)
"""Keys that only describe a run. They are never applied, since that could run code."""

# tomllib's time and memory grow with the square of a dotted key's length.
DEEP_NESTING = re.compile(r"""(?:\.[ \t]*+[\w"'-]++[ \t]*+){16}|(?:\[\s*+){17}""")


def write_config(path: Path, values: Mapping[str, object], comment: str = "") -> None:
    """Write the `values` that are not None to `path`, with `comment` as the first line."""
    text = tomli_w.dumps({key: value for key, value in values.items() if value is not None})
    storage.write_atomically(path, (f"# {comment}\n{text}" if comment else text).encode())


def read_toml(path: Path) -> JsonObject:
    """Return the table at `path`, with its keys in lower case and with underscores."""
    try:
        data = storage.read_bytes(storage.expand_path(path), "settings")
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()  # Normalises line endings.
        if DEEP_NESTING.search(text):
            raise SettingError(
                f"{path} nests deeper than the limit of 16. Settings need no nesting."
            )
        table = tomllib.loads(text)
    except StorageError as error:
        raise SettingError(str(error)) from None
    except (ValueError, RecursionError) as error:
        raise SettingError(f"{path} is not TOML in UTF-8: {error}.") from None
    values = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(values) < len(table):
        raise SettingError(f"{path} gives one setting twice, in two spellings. Remove one.")
    return values


def read_config(path: Path, algorithm_name: str) -> JsonObject:
    """Return the settings at `path`, which must not name an algorithm but `algorithm_name`."""
    values = read_toml(path)
    if (recorded_name := values.pop("algorithm", algorithm_name)) != algorithm_name:
        raise SettingError(
            f"{path} has settings for {recorded_name}, not {algorithm_name}. Use another file."
        )
    return {key: value for key, value in values.items() if key not in RECORD_KEYS}


def is_stored_config(path: Path) -> bool:
    """Return whether `path` is the `config.toml` of a run or sweep directory."""
    path = storage.expand_path(path)
    markers = storage.CHECKPOINT_DIRECTORY, storage.SWEEP_FILE
    return path.name == storage.CONFIG_FILE and any((path.parent / m).exists() for m in markers)
