"""Finds and reads Minari datasets."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from gymnasium.spaces import Box, Space

from tandem.datasets.episodes import Dataset, Episode
from tandem.datasets.provenance import find_env_difference
from tandem.envs.factory import EnvFactory
from tandem.envs.values import ENDS_RETURN, MASK_KEY
from tandem.errors import MissingExtraError, require_extra

MAX_METADATA_BYTES = 2**26
METADATA_FILE = "metadata.json"

log = logging.getLogger("tandem")


def import_minari() -> ModuleType:
    """Return the `minari` module, or raise `MissingExtraError`."""
    with require_extra("minari"):
        import h5py  # noqa: F401
        import minari
    return minari


def get_datasets_root() -> Path:
    """Return Minari's local datasets directory. Minari's own function would create it."""
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()


def find_data_directory(path: Path) -> Path | None:
    """Return the directory with the metadata, given a dataset, that directory or a file in it."""
    candidates = path / "data", path.parent if path.is_file() else path
    return next((parent for parent in candidates if (parent / METADATA_FILE).is_file()), None)


def read_minari_dataset(
    directory: Path, env_factory: EnvFactory | None, action_space: Space
) -> Dataset:
    """Open a Minari dataset.

    Args:
        directory: The result of `find_data_directory`.
        env_factory: The training environment. A dataset from another one logs a warning.
        action_space: The action space that the dataset must have.
    """
    storage_class = import_minari().dataset.minari_storage.MinariStorage
    if (directory / METADATA_FILE).stat().st_size > MAX_METADATA_BYTES:
        raise ValueError(f"its metadata is past the limit of {MAX_METADATA_BYTES:,} bytes")
    metadata = storage_class.read_raw_metadata(directory)
    # Minari would otherwise create the environment, and so import whatever the file names.
    if not {"observation_space", "action_space"} <= set(metadata):
        raise ValueError("it does not describe its spaces. Save it again with a current Minari")
    if env_factory is not None and (difference := find_env_difference(metadata, env_factory)):
        log.warning("%s was recorded in %s.", directory, difference)
    try:
        storage = storage_class.read(directory)
    except ImportError as error:
        raise MissingExtraError(str(error)) from None
    _require_action_space(storage.action_space, action_space)

    def iterate_episodes() -> Iterator[Episode]:
        for episode in storage.get_episodes(range(metadata["total_episodes"])):
            infos = episode["infos"] or {}
            yield Episode(
                episode["observations"],
                episode["actions"],
                episode["rewards"],
                episode["terminations"][-1:].any(),
                infos.get(MASK_KEY),
                infos.get(ENDS_RETURN),
            )

    return Dataset(int(metadata["total_steps"]), iterate_episodes())


def _require_action_space(actual: Space, expected: Space) -> None:
    """Actions recorded under other bounds may fit the expected ones, with another meaning."""
    if isinstance(actual, Box) and isinstance(expected, Box):
        dtype = expected.low.dtype
        actual = Box(actual.low.astype(dtype), actual.high.astype(dtype), dtype=dtype.type)
    if actual != expected:
        raise ValueError(f"its actions are {actual}, and the environment's are {expected}")
