"""Reads DPPO's `.npz` files, whose states and actions are normalised to [-1, 1]."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tandem.datasets.episodes import Dataset, Episode
from tandem.spaces.casting import parse_real_array

# A file is read whole, so this bounds its uncompressed size.
MAX_ARRAY_BYTES = 2**32
# DPPO adds this to each range before dividing by it.
RANGE_PADDING = 1e-6
TRAIN_FILE, NORMALISATION_FILE = "train.npz", "normalization.npz"


def find_dppo_file(path: Path) -> Path | None:
    """Return `path` if it is an `.npz` file, or the `[PREFIX]train.npz` in the directory `path`."""
    if not path.is_dir():
        return path if path.suffix.lower() == ".npz" else None
    files = _find_prefixed_files(path, TRAIN_FILE)
    if len(files) > 1 and "" not in files:
        names = ", ".join(file.name for file in files.values())
        raise ValueError(f"it holds several datasets ({names}). Name one of the files")
    return next(iter(files.values()), None)


def find_normalisation_file(file: Path) -> Path:
    """Return the `[PREFIX]normalization.npz` that belongs to the data `file`."""
    files = _find_prefixed_files(file.parent, NORMALISATION_FILE)
    if split := re.fullmatch(r"(.*)(?:train|val)\.npz", file.name, re.IGNORECASE):
        prefixes = [split[1], ""]
    else:
        prefixes = [file.name[:length] for length in reversed(range(len(file.name)))]
    for prefix in prefixes:
        if prefix in files:
            return files[prefix]
    expected_name = (split[1] if split else "") + NORMALISATION_FILE
    raise ValueError(f"its values are normalised, and there is no {expected_name} beside it")


def read_dppo_dataset(file: Path) -> Dataset:
    """Read the data `file`, and restore the environment's units from its normalisation file."""
    columns = _load_arrays(file, "states", "actions", "traj_lengths", "rewards", "terminals")
    bounds = _load_arrays(
        find_normalisation_file(file), "obs_min", "obs_max", "action_min", "action_max"
    )

    def denormalise_column(key: str, bounds_name: str) -> np.ndarray:
        low, high, values = bounds[f"{bounds_name}_min"], bounds[f"{bounds_name}_max"], columns[key]
        if not (values.ndim == 2 and low.shape == high.shape == values.shape[1:]):
            raise ValueError(
                f"{key} has shape {values.shape}, and {bounds_name}_min has {low.shape}"
            )
        return low + (values + 1) / 2 * (high - low + RANGE_PADDING)

    states, actions = denormalise_column("states", "obs"), denormalise_column("actions", "action")
    lengths = columns.pop("traj_lengths")
    if lengths.ndim != 1 or (lengths < 0).any() or (lengths % 1).any():
        raise ValueError("traj_lengths is not a vector of non-negative integers")
    for key, column in columns.items():
        if column.shape[:1] != (lengths.sum(),):
            raise ValueError(f"traj_lengths sums to {lengths.sum()}, and {key} has {column.shape}")

    def iterate_episodes() -> Iterator[Episode]:
        stops = lengths[lengths > 0].astype(int).cumsum().tolist()
        for start, stop in zip([0, *stops], stops, strict=False):
            # The final observation is not stored, so only a terminating last step is usable.
            terminated = "terminals" in columns and bool(columns["terminals"][stop - 1])
            steps = slice(start, stop if terminated else stop - 1)
            observations = np.concatenate([states[steps], states[stop - 1 : stop]])
            rewards = columns["rewards"][steps] if "rewards" in columns else None
            yield Episode(observations, actions[steps], rewards, terminated)

    return Dataset(len(states), iterate_episodes())


def _find_prefixed_files(directory: Path, suffix: str) -> dict[str, Path]:
    """Return the files whose names end in `suffix`, by their prefix, in sorted order."""
    files = {
        file.name[: -len(suffix)]: file
        for file in directory.iterdir()
        if file.name.lower().endswith(suffix) and not file.name.startswith(".")
    }
    return dict(sorted(files.items()))


def _load_arrays(file: Path, *keys: str) -> dict[str, np.ndarray]:
    """Load those of `keys` that `file` has, as float64."""
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename[:-4] in keys]
    if sum(member.file_size for member in members) > MAX_ARRAY_BYTES:
        raise ValueError(f"{file.name} unpacks to more than the limit of {MAX_ARRAY_BYTES:,} bytes")
    arrays = {}
    with np.load(file, allow_pickle=False) as archive:
        for key in filter(archive.__contains__, keys):
            try:
                arrays[key] = parse_real_array(archive[key]).astype(np.float64)
            except TypeError:
                raise ValueError(f"{key} is not an array of real numbers") from None
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                raise ValueError(
                    f"{file.name} needs pickle, which can run code. Save it as plain arrays"
                ) from None
    return arrays
