"""Opens a dataset in any supported format."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

from gymnasium.spaces import Space

from tandem.datasets.dppo import find_dppo_file, read_dppo_dataset
from tandem.datasets.episodes import Dataset, Episode
from tandem.datasets.minari import find_data_directory, get_datasets_root, read_minari_dataset
from tandem.envs.factory import EnvFactory
from tandem.errors import DataError, EnvError

__all__ = ["Dataset", "Episode", "open_dataset", "resolve_dataset_path", "translate_dataset_errors"]

# What NumPy, h5py and Minari raise for a malformed file.
DATASET_ERRORS = (
    *(EnvError, OSError, EOFError, RuntimeError, SyntaxError, TokenError, MemoryError),
    *(ValueError, LookupError, TypeError, AttributeError, AssertionError, ArithmeticError),
    *(zipfile.BadZipFile, zlib.error),
)


def resolve_dataset_path(demos: str | os.PathLike[str]) -> Path:
    """Return the path of `demos`: an existing path, or else the id of a local Minari dataset."""
    path = Path(demos).expanduser()
    local_dataset = get_datasets_root() / path
    return local_dataset if not path.exists() and local_dataset.is_dir() else path


def open_dataset(path: Path, env_factory: EnvFactory | None, action_space: Space) -> Dataset:
    """Open a Minari or DPPO dataset. Use it, and its episodes, within `translate_dataset_errors`.

    Args:
        path: A file, a directory or the id of a local Minari dataset.
        env_factory: The training environment. A dataset from another one logs a warning.
        action_space: The action space that the dataset must have.
    """
    path = resolve_dataset_path(path)
    if not path.exists():
        raise ValueError(
            f"there is no such file or directory, nor a Minari dataset in {get_datasets_root()}"
        )
    if file := find_dppo_file(path):
        return read_dppo_dataset(file)
    if directory := find_data_directory(path):
        return read_minari_dataset(directory, env_factory, action_space)
    raise ValueError("it is neither the directory of a Minari dataset nor an .npz file")


@contextmanager
def translate_dataset_errors(location: object) -> Iterator[None]:
    """Raise an error in reading a dataset as a `DataError` that names `location`."""
    try:
        yield
    except DATASET_ERRORS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise DataError(f"Cannot learn from {location}: {cause or 'it is damaged'}.") from None
