"""Limits and fuzzing: a file is either read, or rejected with a tandem error."""

import json
import shutil
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import STORED_RUNS, train_quietly
from support.envs import EchoEnv, make_env_class

import tandem
from tandem import storage
from tandem.loops.demonstrations import Demonstrations
from tandem.spaces.flat import FlatSpaces

FUZZING = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
EDGE_VALUES = [
    None,
    True,
    -1,
    0,
    3,
    10**9,
    2**70,
    0.5,
    np.inf,
    np.nan,
    "",
    "object",
    "U99999999",
    "sac",
]
VALUES = st.sampled_from([*EDGE_VALUES, [], {}, [[]], [8192] * 16, [10**5] * 3, ["Box"], {"a": 1}])
EDITS = st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=4), st.integers(0, 4)), max_size=4)
pytestmark = pytest.mark.filterwarnings("ignore")


def iterate_entries(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree) * isinstance(tree, list)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from iterate_entries(tree[key])


def mutate_tree(tree, data):
    """Return a copy of `tree` with one value replaced or removed."""
    entries = list(iterate_entries(tree := deepcopy(tree)))
    parent, key = entries[data.draw(st.integers(0, len(entries) - 1))]
    parent[key] = data.draw(VALUES)
    if data.draw(st.integers(0, 5)) == 5:
        del parent[key]
    return tree


def apply_edits(content, edits):
    for fraction, inserted, deleted_count in edits:
        start = int(fraction * len(content))
        content = content[:start] + inserted + content[start + deleted_count :]
    return content


@pytest.fixture(scope="module")
def policies(tmp_path_factory):
    observation_space = Dict(a=Tuple([Discrete(2), MultiBinary(2)]), b=MultiDiscrete([2, 3]))
    nested = tmp_path_factory.mktemp("nested")
    train_quietly(make_env_class(observation_space, Discrete(3)), 4, out=nested, eval_every=0)
    return [nested / "policy.safetensors", *sorted(STORED_RUNS.glob("*/policy.safetensors"))]


@FUZZING
@given(st.data(), EDITS)
def test_fuzzed_policy_bytes_are_rejected_or_equivalent(policies, data, edits):
    policy_file = data.draw(st.sampled_from(policies))
    Path("fuzzed").write_bytes(apply_edits(policy_file.read_bytes(), edits))
    with suppress(tandem.StorageError):
        tandem.load("fuzzed").save("round-trip")
        tandem.load(policy_file).save("original")
        assert Path("round-trip").read_bytes() == Path("original").read_bytes()


@settings(FUZZING, max_examples=600)
@given(st.data())
def test_fuzzed_policy_metadata_raises_only_tandem_errors(policies, data):
    metadata, arrays = storage.read_payload(data.draw(st.sampled_from(policies)), "policy")
    storage.write_payload(
        Path("fuzzed"), "policy", storage.Payload(mutate_tree(metadata, data), arrays)
    )
    with suppress(tandem.Error):
        assert hasattr(tandem.load("fuzzed"), "save")


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    directory = tmp_path_factory.mktemp("datasets")
    tandem.record(train_quietly(EchoEnv, 4, eval_every=0).policy, EchoEnv, directory / "minari", 2)
    (dppo := directory / "dppo").mkdir()
    columns = {"states": np.zeros((6, 3)), "actions": np.zeros((6, 1)), "rewards": np.ones(6)}
    np.savez_compressed(dppo / "train.npz", traj_lengths=[2, 4], **columns)
    bounds = {"obs_min": [0] * 3, "obs_max": [1] * 3, "action_min": [0], "action_max": [1]}
    np.savez(dppo / "normalization.npz", **bounds)
    return directory


def assert_read_or_rejected(directory):
    with suppress(tandem.DataError):
        spaces = FlatSpaces(EchoEnv.observation_space, EchoEnv.action_space, "float32")
        buffer = Demonstrations(directory, spaces, None, 1, 1).buffer
        assert all(
            np.isfinite(column).all() for column in buffer.export_rows(0, buffer.count).values()
        )


@FUZZING
@given(st.data(), EDITS)
def test_fuzzed_dataset_bytes_raise_only_data_error(datasets, data, edits):
    shutil.copytree(datasets, "copy", dirs_exist_ok=True)
    file = data.draw(st.sampled_from(sorted(f for f in Path("copy").rglob("*.*"))))
    # Edits that keep the length get past the first check of an archive.
    edits = [(fraction, inserted, len(inserted)) for fraction, inserted, _ in edits]
    file.write_bytes(apply_edits(file.read_bytes(), edits))
    assert_read_or_rejected(Path(*file.parts[:2]))


@FUZZING
@given(st.data())
def test_fuzzed_dataset_values_raise_only_data_error(datasets, data):
    shutil.copytree(datasets, "copy", dirs_exist_ok=True)
    metadata_file = Path("copy/minari/data/metadata.json")
    metadata_file.write_text(json.dumps(mutate_tree(json.loads(metadata_file.read_text()), data)))
    assert_read_or_rejected(Path("copy/minari"))
    columns = {key: x.tolist() for key, x in np.load("copy/dppo/train.npz").items()}
    with suppress(ValueError):  # NumPy cannot save ragged rows.
        np.savez("copy/dppo/train.npz", **mutate_tree(columns, data))
    assert_read_or_rejected(Path("copy/dppo"))


def test_load_enforces_limits():
    with Path("huge").open("wb") as file:
        file.truncate(2**31 + 1)
    with pytest.raises(tandem.StorageError, match="limit of 2,048 MiB"):
        tandem.load("huge")

    metadata, arrays = storage.read_payload(STORED_RUNS / "sac" / "policy.safetensors", "policy")
    nested = metadata["spaces"]["observation"]
    for _ in range(17):
        nested = ["Tuple", [nested]]
    for section, key, value, cause in [
        (["spaces"], "observation", nested, "limit of 16"),
        (["spaces"], "observation", ["Box", 0, 1, [10**5] * 2, "float32"], "16,777,216 numbers"),
        (["spaces"], "action", ["Discrete", 10**12, 0, "int64"], "16,777,216 numbers"),
        (["origin", "settings"], "actor_layers", [8192] * 16, "larger network than it holds"),
    ]:
        node = copy = deepcopy(metadata)
        for name in section:
            node = node[name]
        node[key] = value
        storage.write_payload(Path("oversized"), "policy", storage.Payload(copy, arrays))
        with pytest.raises(tandem.StorageError, match=cause):
            tandem.load("oversized")


def test_train_rejects_space_that_load_would_reject():
    space = Box(0, 1, (1,))
    for _ in range(17):
        space = Tuple([space])
    with pytest.raises(tandem.EnvError, match="limit of 16"):
        train_quietly(make_env_class(space, EchoEnv.action_space), out="run")
    assert not Path("run").exists()
