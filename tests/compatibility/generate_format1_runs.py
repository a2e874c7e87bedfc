"""Write the format-1 fixtures that `tests/data/runs/format-1` lacks.

Run it with a Python that has release 0.1.0 (commit d1322a7) and its extras installed:

    PYTHONPATH=tests RELEASE/.venv/bin/python -m compatibility.generate_format1_runs [NAME ...]
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
import zlib
from pathlib import Path

import numpy as np
import safetensors.numpy
from compatibility.format1_cases import (
    DATASET_SOURCES,
    FORMAT1_DIRECTORY,
    RUN_CASES,
    RUN_OPTIONS,
    SWEEP_OPTIONS,
    run_sweep,
)

import tandem

# A prime, so that the rows of a weight matrix still differ.
WEIGHT_PERIOD = 127
MIN_PERIODIC_SIZE = 2048


def make_weights_periodic(path):
    """Repeat the first values of each large float array in `path`, so that the file compresses.

    Keys, shapes, dtypes and metadata are unchanged, and the checksum is recomputed.
    """
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["tandem"])
    arrays = safetensors.numpy.load_file(path)
    header["checksum"] = zlib.crc32(json.dumps(header["notes"]).encode())
    for key, array in sorted(arrays.items()):
        if array.dtype.kind == "f" and array.ndim > 1 and array.size >= MIN_PERIODIC_SIZE:
            arrays[key] = np.resize(array.ravel()[:WEIGHT_PERIOD], array.shape)
        header["checksum"] = zlib.crc32(arrays[key].tobytes(), header["checksum"])
    safetensors.numpy.save_file(arrays, path, {"tandem": json.dumps(header)})


def clear_ownership(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def store_fixture(name, is_archived=False):
    """Copy the directory `name` from the working directory into the fixtures."""
    for lock_file in Path(name).rglob(".lock"):
        lock_file.unlink()
    if is_archived:
        with tarfile.open(FORMAT1_DIRECTORY / f"{name}.tar.xz", "w:xz") as archive:
            archive.add(name, filter=clear_ownership)
    else:
        shutil.copytree(name, FORMAT1_DIRECTORY / name)


def generate_run(name):
    case = RUN_CASES[name]
    if demos := case.options.get("demos"):
        shutil.copytree(FORMAT1_DIRECTORY / demos, demos, dirs_exist_ok=True)
    case.train_run(name)
    if case.is_archived:
        for path in [*Path(name).glob("*.safetensors"), Path(name, "checkpoint/state.safetensors")]:
            make_weights_periodic(path)
    policy = case.load_policy(name)
    expected = {"actions": case.compute_actions(policy)}
    if isinstance(case.algorithm, tandem.EfficientZero):
        expected["head_actions"] = case.compute_actions(policy.without_search())
    store_fixture(name, case.is_archived)

    for dataset, source in DATASET_SOURCES.items():
        if source == name:
            max_steps = RUN_OPTIONS["eval_max_steps"]
            tandem.record(policy, case.env, dataset, episodes=3, max_steps=max_steps)
            store_fixture(dataset)

    resumed_run = case.train_run(name, case.extended_steps)
    expected["resumed_actions"] = case.compute_actions(resumed_run.policy)
    (FORMAT1_DIRECTORY / f"{name}.json").write_text(json.dumps(expected) + "\n")


def generate_fixtures(names):
    FORMAT1_DIRECTORY.mkdir(exist_ok=True)
    for name in names:
        if any((FORMAT1_DIRECTORY / entry).exists() for entry in (name, f"{name}.tar.xz")):
            continue
        with tempfile.TemporaryDirectory() as working_directory:
            os.chdir(working_directory)  # The fixtures then record only relative paths.
            if name in SWEEP_OPTIONS:
                run_sweep(name)
                store_fixture(name)
            else:
                generate_run(name)
        print(name, flush=True)


if __name__ == "__main__":
    generate_fixtures(sys.argv[1:] or [*RUN_CASES, *SWEEP_OPTIONS])
