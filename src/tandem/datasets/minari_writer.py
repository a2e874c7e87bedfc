"""Writes Minari datasets in HDF5, and reports a failed write as an `OSError`."""

import io
import os
import re
from collections.abc import Buffer, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from gymnasium.spaces import Space

from tandem.datasets.episodes import Episode, NestedArrays
from tandem.datasets.minari import import_minari
from tandem.datasets.provenance import describe_env, get_serialisable_spec
from tandem.envs.factory import EnvFactory
from tandem.envs.values import ENDS_RETURN, MASK_KEY
from tandem.errors import EnvError, require_extra

with require_extra("minari"):
    import h5py


class MinariWriter:
    """Creates a dataset, and appends episodes to it.

    Args:
        directory: The dataset's directory, which must not exist.
        name: The dataset's name, from which its id is derived.
        env_factory: The environment in which the episodes are recorded.
        algorithm_name: The algorithm that trained the recorded policy.
    """

    def __init__(self, directory: Path, name: str, env_factory: EnvFactory, algorithm_name: str):
        minari, env = import_minari(), env_factory.primary_env
        spaces: tuple[Space, Space] = env.observation_space, env.action_space
        directory.mkdir()
        try:
            self._storage = minari.dataset.minari_storage.MinariStorage.new(
                directory / "data", *spaces, get_serialisable_spec(env_factory), jpeg_encoding=False
            )
        except NotImplementedError:
            raise EnvError(f"Minari cannot store {spaces[0]} with {spaces[1]}.") from None
        version_suffix = "" if re.search(r".-v\d+$", name) else "-v0"
        self._storage.update_metadata(
            {
                "dataset_id": re.sub(r"[^-\w]", "-", name) + version_suffix,
                "algorithm_name": algorithm_name,
                "minari_version": minari.__version__,
                **describe_env(env_factory),
            }
        )
        self._path = directory / "data" / "main_data.hdf5"
        self._episode_count = self._step_count = 0

    def add_episode(self, episode: Episode, seed: int | None) -> None:
        """Append `episode`, which began with `reset(seed=seed)`."""
        assert episode.rewards is not None
        step_count = len(episode.rewards)
        is_last = np.arange(step_count) == step_count - 1
        infos = {MASK_KEY: episode.masks, ENDS_RETURN: episode.ends_return}
        arrays: NestedArrays = {
            "observations": episode.observations,
            "actions": episode.actions,
            "rewards": episode.rewards,
            "terminations": is_last & episode.terminated,
            "truncations": is_last & (not episode.terminated),
            "infos": {key: values for key, values in infos.items() if values is not None},
        }
        attributes = {"id": self._episode_count, "total_steps": step_count}
        if seed is not None:
            attributes["seed"] = seed
        # Signal handlers run only in the main thread, so none can raise inside an HDF5 callback.
        with ThreadPoolExecutor(1) as executor:
            executor.submit(self._write_episode, arrays, attributes).result()
        self._episode_count += 1
        self._step_count += step_count

    def finalise_dataset(self) -> None:
        """Flush the episodes to disk, and write the totals to the metadata."""
        with self._path.open("rb+") as file:
            os.fsync(file.fileno())
        self._storage.update_metadata(
            {
                "total_episodes": self._episode_count,
                "total_steps": self._step_count,
                "dataset_size": self._storage.get_size(),
            }
        )

    def _write_episode(self, arrays: NestedArrays, attributes: Mapping[str, int]) -> None:
        name, mode = f"episode_{self._episode_count}", "r+" if self._episode_count else "w"
        with DeferredErrorFile(self._path) as file:
            with h5py.File(file, mode, track_order=True) as root:
                _write_arrays(root, name, arrays)
                root[name].attrs.update(attributes)
            if file.error:
                raise file.error


class DeferredErrorFile(io.FileIO):
    """A file whose writes never raise, because HDF5 can crash the process after a failed one.

    The first failure is kept in `error`. Later writes stay in memory, where reads find them.
    """

    def __init__(self, path: Path):
        super().__init__(path, "r+")
        self.error: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, buffer: Buffer, /) -> int:
        data, start, written = memoryview(buffer).cast("B"), self.tell(), 0
        try:
            while not self.error and written < len(data):
                written += super().write(data[written:])
        except OSError as error:
            self.error = error
        if self.error:
            self._unwritten.append((start, bytes(data)))
            self.seek(start + len(data))
        return len(data)

    def readinto(self, buffer: Buffer, /) -> int:
        data, start = memoryview(buffer).cast("B"), self.tell()
        count = super().readinto(data)
        data[count:] = bytes(len(data) - count)
        for offset, block in self._unwritten:
            low, high = max(start, offset), min(start + len(data), offset + len(block))
            if low < high:
                data[low - start : high - start] = block[low - offset : high - offset]
        return len(data)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


def _write_arrays(parent: h5py.Group, name: str, arrays: NestedArrays) -> None:
    """Write `arrays` under `name` in Minari's layout, where a Dict or Tuple is a group."""
    if isinstance(arrays, np.ndarray):
        parent.create_dataset(name, data=arrays)
        return
    if isinstance(arrays, tuple):
        arrays = {f"_index_{index}": child for index, child in enumerate(arrays)}
    group = parent.create_group(name)
    for key, child in arrays.items():
        _write_arrays(group, key, child)
