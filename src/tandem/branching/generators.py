"""Writes random instances of a standard family to a directory."""

from pathlib import Path
from typing import Any

import numpy as np
from pyscipopt import Model

from tandem import storage
from tandem.branching.families import FAMILIES
from tandem.branching.solver.instances import InstancePath, read_instance_bytes, serialise_model
from tandem.errors import StorageError
from tandem.settings import Count, NonNegativeInt, reject_unknown_names, validate_value


def generate(
    family: str, directory: InstancePath, *, count: int = 100, seed: int = 0, **sizes: Any
) -> list[Path]:
    """Write LP files, each of which depends only on `sizes`, `seed` and its index.

    Args:
        family: "setcover", "auction", "facility", "indset" or "knapsack".
        directory: The output directory, which is created if necessary.
        count: The number of instances.
        seed: The random seed.
        **sizes: The family's settings, such as `rows`.

    Returns:
        The paths of the files.
    """
    reject_unknown_names([family := str(family).lower()], FAMILIES, "family")
    generator, directory = FAMILIES[family](**sizes), storage.expand_path(directory)
    count = validate_value("count", count, Count)
    seed = validate_value("seed", seed, NonNegativeInt)
    with storage.translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
    files = [directory / f"{family}-{seed}-{index:04}.lp" for index in range(count)]
    for index, file in enumerate(files):
        generator.populate_model(model := Model(family), np.random.default_rng([seed, index]))
        data = serialise_model(model)
        if file.exists() and read_instance_bytes(file) != data:
            raise StorageError(
                f"{file} contains a different instance, which this would overwrite. "
                "Choose another directory or seed."
            )
        storage.write_atomically(file, data)
    return files
