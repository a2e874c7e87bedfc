"""Finding DPPO's files, and restoring their units."""

import shutil
from pathlib import Path

import pytest
from support.datasets import LinearTargetEnv, write_dppo_files

import tandem
from tandem.datasets.reading import open_dataset, translate_dataset_errors


def read_first_episode(path):
    with translate_dataset_errors(path):
        return next(open_dataset(Path(path), None, LinearTargetEnv.action_space).episodes)


def read_action_error(path):
    episode = read_first_episode(path)
    return round((episode.actions - 15 - 2 * episode.observations[:-1]).mean(), 4)


def test_each_prefix_uses_its_own_normalisation_file():
    for action_error, prefix in enumerate(["", "arm_", "arm_left-"]):
        write_dppo_files(action_error=action_error, prefix=prefix)
    shutil.copy("demos/arm_train.npz", "demos/arm_val.npz")
    shutil.copy("demos/arm_left-train.npz", "demos/arm_left-part1.npz")
    names = "", "arm_train.npz", "arm_val.npz", "arm_left-train.npz", "arm_left-part1.npz"
    assert [read_action_error(f"demos/{name}") for name in names] == [0, 1, 1, 2, 2]


def test_directory_needs_exactly_one_prefixed_dataset():
    write_dppo_files(action_error=1, prefix="a_")
    assert read_action_error("demos") == 1
    write_dppo_files(prefix="a_b_")
    with pytest.raises(tandem.DataError, match=r"several datasets \(a_train.npz, a_b_train.npz\)"):
        read_first_episode("demos")


def test_missing_normalisation_file_is_not_replaced_by_that_of_another_prefix():
    write_dppo_files(prefix="a_")
    file, _ = write_dppo_files(prefix="a_b_")
    Path("demos/a_b_normalization.npz").unlink()
    with pytest.raises(tandem.DataError, match=r"no a_b_normalization\.npz"):
        read_first_episode(file)


def test_truncated_file_raises_data_error():
    file, _ = write_dppo_files()
    file.write_bytes(file.read_bytes()[:999])
    with pytest.raises(tandem.DataError, match="zip"):
        read_first_episode(file)
