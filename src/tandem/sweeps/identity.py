"""Describes what determines a sweep's data, and compares it with a stored sweep."""

import hashlib
from pathlib import Path
from typing import NoReturn

import jax
import numpy as np

from tandem.datasets.reading import open_dataset, translate_dataset_errors
from tandem.envs.factory import EnvFactory
from tandem.envs.format_1 import upgrade_env_name
from tandem.envs.identity import find_difference
from tandem.loops.interfaces import Algorithm
from tandem.runs.identity import build_mismatch_error, require_same_identity, restore_settings
from tandem.runs.options import RunOptions
from tandem.runs.task import require_same_env
from tandem.settings import JsonObject
from tandem.spaces.env_spaces import Spaces


class SweepIdentity:
    """Accumulates the identity of a call, and raises `SettingError` where it differs from `stored`.

    Args:
        directory: The sweep's directory.
        stored: The identity in its manifest. It is empty if there is no sweep to resume.
    """

    def __init__(self, directory: Path, stored: JsonObject):
        self._directory, self._stored = directory, stored
        self.values: JsonObject = {}

    def require_values(self, **values: object) -> None:
        """Add `values`, which must equal the stored ones."""
        if self._stored:
            require_same_identity(self._directory, "sweep", self._stored, values)
        self.values |= values

    def restore_settings(self, algorithm: Algorithm) -> Algorithm:
        """Add and return the settings of `algorithm`, with stored values for those not given."""
        if self._stored:
            algorithm = restore_settings(self._directory, "sweep", self._stored, algorithm)
        self.values |= algorithm.to_dict()
        return algorithm

    def restore_horizon(self, options: RunOptions) -> int | None:
        """Add and return the span of the schedules, which defaults to the first call's steps."""
        default = self._stored.get("horizon") if self._stored else options.steps or None
        self.require_values(horizon=(horizon := options.horizon or default))
        return horizon

    def require_env(self, factory: EnvFactory) -> None:
        """Add the training environment of `factory`."""
        if self._stored:
            require_same_env(self._directory, "sweep", self._stored, factory)
        self.values |= {
            "env": factory.name,
            "env_kwargs": factory.kwargs,
            "env_identity": factory.identity,
        }

    def require_eval_env(self, factory: EnvFactory | None) -> None:
        """Add the evaluation environment of `factory`. None means a copy of the training one."""
        if stored_name := self._stored.get("eval_env"):
            self._stored = self._stored | {"eval_env": upgrade_env_name(stored_name)}
        self.require_values(eval_env=None if factory is None else factory.name)
        if factory is not None:
            # Format version 1 stored only the name.
            stored_identity = self._stored.get("eval_env_identity", factory.identity)
            if difference := find_difference(stored_identity, factory.identity):
                self._reject_call(f"eval_env differs, as {difference}")
            self.values["eval_env_identity"] = factory.identity

    def require_demos(self, demos: str | None, factory: EnvFactory, spaces: Spaces) -> None:
        """Add the contents of the dataset `demos`, read for the environment of `factory`."""
        name = demos and Path(demos).name
        digest = demos and _compute_dataset_digest(Path(demos), factory, spaces)
        if not (digest and self._stored.get("demos_digest")):
            self.require_values(demos=name)  # Format version 1 stored only the name.
        elif digest != self._stored["demos_digest"]:
            self._reject_call(f"demos={demos!r} has other episodes than the sweep's dataset")
        self.values |= {"demos": name, "demos_digest": digest}

    def _reject_call(self, difference: str) -> NoReturn:
        raise build_mismatch_error(self._directory, "sweep", difference)


def _compute_dataset_digest(path: Path, factory: EnvFactory, spaces: Spaces) -> str:
    digest = hashlib.blake2b(digest_size=16)
    with translate_dataset_errors(path):
        for episode in open_dataset(path, factory, spaces.action).episodes:
            for array in map(np.asarray, jax.tree.leaves(episode)):
                digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()
