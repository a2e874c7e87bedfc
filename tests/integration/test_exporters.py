"""Exported ONNX files act like the policy in onnxruntime."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import equinox as eqx
import jax
import jax2onnx
import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    Graph,
    GraphInstance,
    MultiBinary,
    MultiDiscrete,
    Tuple,
)
from support import (
    SMALL_GRAPH,
    VERTEX_COVER_FILE,
    make_small_algorithm,
    parametrize_first_fast,
    train_quietly,
)
from support.envs import BarImageEnv, EchoEnv, make_env_class
from support.limits import limit_file_size

import tandem
from tandem.cli.main import main
from tandem.envs.factory import EnvFactory
from tandem.exporters.signature import PolicySignature

pytestmark = pytest.mark.filterwarnings("error")

ASYMMETRIC_BOX = Box(np.float32([-1, 0, 10]), np.float32([1, 0.1, 20]))
OFFSET_BOX = Box(np.float32([100, -3e3]), np.float32([101, 5e3]))


def export_session(policy, **options):
    result = tandem.export(policy, "out/policy.onnx", **options)
    onnx.checker.check_model(result.path, full_check=True)
    return onnxruntime.InferenceSession(result.path)


def train_policy(env, algorithm=None, steps=120, **options):
    return train_quietly(env, steps, algorithm, eval_every=0, **options).policy


def sample_space(space, count):
    space.seed(1)
    return [space.sample() for _ in range(count)]


def assert_same_actions(actual, expected, space):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert (abs(actual - expected) <= 1e-5 * (space.high - space.low) / 2).all()


@parametrize_first_fast(
    "name", "SAC", "TD3", "DDPG", "QSM", "EfficientZero", "Reinforce", "A2C", "PPO"
)
def test_model_maps_raw_observations_to_policy_actions(name):
    algorithm = make_small_algorithm(getattr(tandem, name))
    policy = train_policy(make_env_class(OFFSET_BOX, ASYMMETRIC_BOX), algorithm)
    session = export_session(policy)
    assert [spec.name for spec in session.get_inputs()] == ["observation"]
    for count in 1, 7:
        observations = np.array(sample_space(OFFSET_BOX, count))
        actual = session.run(None, {"observation": observations})[0]
        assert_same_actions(actual, policy.without_search()(observations), ASYMMETRIC_BOX)
    assert len(np.unique(actual, axis=0)) == 7


def test_float32_policy_exports_float32_matrix_products(capfd):
    export_session(train_policy(make_env_class(OFFSET_BOX, ASYMMETRIC_BOX)))
    graph = onnx.shape_inference.infer_shapes(onnx.load("out/policy.onnx")).graph
    element_types = {value.type.tensor_type.elem_type for value in graph.value_info}
    assert onnx.TensorProto.DOUBLE not in element_types
    assert {"MatMul", "Gemm"} & {node.op_type for node in graph.node}
    assert capfd.readouterr() == ("", "")


def test_each_array_of_a_nested_observation_is_an_input():
    observation_space = Dict(
        camera=Box(0, 255, (37, 50, 3), np.uint8),
        mode=Discrete(3, start=-1),
        rest=Tuple([OFFSET_BOX, MultiDiscrete([2, 3]), MultiBinary(2)]),
        privileged=Box(0, 1, (2,)),
    )
    action_space = Box(-3, 5, (2, 3), np.float64)
    algorithm = make_small_algorithm(critic_only=["privileged"])
    policy = train_policy(make_env_class(observation_space, action_space), algorithm)
    samples = sample_space(observation_space, 5)
    inputs = {
        f"observation.{key}": np.array([sample[key] for sample in samples])
        for key in ("camera", "mode")
    }
    for index, dtype in enumerate([np.float32, np.int64, np.float32]):
        values = [sample["rest"][index] for sample in samples]
        inputs[f"observation.rest.{index}"] = np.array(values, dtype)
    actual = export_session(policy).run(None, inputs)[0]
    assert_same_actions(actual, np.array(list(map(policy, samples))), action_space)


def test_large_offsets_keep_their_precision_in_inputs_and_outputs():
    observation_space = Dict(
        seconds=Box(1.7e9 + 0.1, 1.7e9 + 1, (2,), np.float64),
        ticks=Box(10**18 + 1, 10**18 + 50, (1,), np.int64),
    )
    action_space = Box(1e9 + 0.1, 1e9 + 1, (1,), np.float64)
    policy = train_policy(make_env_class(observation_space, action_space))
    observations = {
        "seconds": np.array(sample_space(observation_space["seconds"], 5)),
        "ticks": 10**18 + np.arange(1, 6)[:, None],
    }
    inputs = {f"observation.{key}": values for key, values in observations.items()}
    actual = export_session(policy).run(None, inputs)[0]
    assert_same_actions(actual, policy(observations), action_space)
    assert len(np.unique(actual)) == 5


class MethodMaskEnv(EchoEnv):
    action_space = Discrete(4, start=-1)

    def compute_reward(self, action):
        return float(action)

    def action_masks(self):
        return [1, 1, 0, 1]


@parametrize_first_fast("algorithm_class", tandem.SAC, tandem.PPO, tandem.EfficientZero)
def test_policy_trained_with_masks_has_a_mask_input(algorithm_class):
    train_policy(MethodMaskEnv, make_small_algorithm(algorithm_class, history=2), out="run")
    policy = tandem.load("run").without_search()
    session, rng = export_session(policy), np.random.default_rng(0)
    observations, masks = rng.uniform(-1, 1, (9, 2, 3)).astype("f4"), rng.random((9, 4)) < 0.4
    masks[np.arange(9), np.arange(9) % 4] = True
    actual = session.run(None, {"observation": observations, "mask": masks})[0]
    policy(observations[:, 0], masks)
    assert actual.tolist() == policy(observations[:, 1], masks).tolist()
    assert masks[np.arange(9), actual + 1].all()
    assert len(export_session(policy, mask=False).get_inputs()) == 1


class ObservationMaskEnv(EchoEnv):
    observation_space = Dict(state=EchoEnv.observation_space, action_mask=MultiBinary(4))
    action_space = Discrete(4)

    def sample_observation(self):
        return {"state": super().sample_observation(), "action_mask": np.int8([1, 1, 0, 1])}

    def compute_reward(self, action):
        return float(action)


def test_model_applies_the_observation_mask():
    session = export_session(train_policy(ObservationMaskEnv, steps=8))
    inputs = {
        "observation.state": np.zeros((4, 3), np.float32),
        "observation.action_mask": np.eye(4, dtype=np.float32),
    }
    assert session.run(None, inputs)[0].tolist() == [0, 1, 2, 3]


@parametrize_first_fast(
    "space",
    MultiDiscrete([2, 4], start=[1, -2]),
    MultiBinary(3),
    Box(0, 9, (2,), int),
    Box(10**9 + 1, 10**9 + 9, (2,), np.int32),
    Box(10**18 + 1, 10**18 + 9, (2,), int),
)
def test_integer_actions_keep_their_dtype(space):
    policy = train_policy(make_env_class(OFFSET_BOX, space), make_small_algorithm(tandem.PPO))
    observations = np.array(sample_space(OFFSET_BOX, 7))
    actual = export_session(policy).run(None, {"observation": observations})[0]
    assert actual.dtype == space.dtype
    assert actual.tolist() == policy(observations).tolist()


def test_chunk_is_the_second_output():
    algorithm = make_small_algorithm(tandem.QSM, chunk=3)
    policy = train_policy(make_env_class(OFFSET_BOX, ASYMMETRIC_BOX), algorithm, steps=8)
    observations = np.array(sample_space(OFFSET_BOX, 2))
    action, chunk = export_session(policy).run(None, {"observation": observations})
    expected = np.stack([policy(observations) for _ in range(3)], axis=1)
    assert_same_actions(chunk, expected, ASYMMETRIC_BOX)
    assert (action == chunk[:, 0]).all()


CUSTOM_NETWORKS = tandem.Networks(
    encoder=lambda example, key: eqx.nn.MLP(3, 8, 8, 1, jax.nn.gelu, key=key),
    actor=lambda inputs, outputs, key: eqx.nn.Linear(inputs, outputs, key=key),
)


@parametrize_first_fast(
    "algorithm, networks",
    (make_small_algorithm(history=3, history_encoder="gru"), CUSTOM_NETWORKS),
    (make_small_algorithm(history=3, history_encoder="gru"), None),
    (make_small_algorithm(dtype="float64", activation="mish"), None),
    (
        make_small_algorithm(tandem.TD3, gsde=True, gsde_rollout=32, normalise_observations=False),
        None,
    ),
    (tandem.QSM.preset("paper"), None),
    (tandem.QSM.preset("dppo", warmup_steps=100), None),
    (tandem.EfficientZero.preset("state", final_updates=0), None),
    (make_small_algorithm(tandem.EfficientZero, distribution="truncated"), None),
)
def test_network_variants_export_without_warnings(algorithm, networks, capfd, caplog):
    policy = train_policy(EchoEnv, algorithm, steps=8, networks=networks).without_search()
    steps = np.random.default_rng(0).uniform(-1, 1, (algorithm.history, 4, 3))
    steps = steps.astype(algorithm.dtype)
    observations = steps[0] if algorithm.history == 1 else steps.swapaxes(0, 1)
    capfd.readouterr()
    caplog.clear()
    actual = export_session(policy).run(None, {"observation": observations})[0]
    assert (capfd.readouterr(), caplog.messages) == (("", ""), [])
    assert_same_actions(actual, list(map(policy, steps))[-1], EchoEnv.action_space)


@pytest.mark.slow
def test_convolutional_world_model_exports():
    image_space = BarImageEnv.observation_space["camera"]
    algorithm = tandem.EfficientZero.preset("image", envs=1, history=1, final_updates=0)
    env_class = make_env_class(image_space, ASYMMETRIC_BOX)
    policy = train_policy(env_class, algorithm, steps=2).without_search()
    images = np.array(sample_space(image_space, 3))
    actual = export_session(policy).run(None, {"observation": images})[0]
    assert_same_actions(actual, policy(images), ASYMMETRIC_BOX)


def test_graph_model_takes_any_number_of_nodes():
    env_name = f"{VERTEX_COVER_FILE}:VertexCover"
    policy = train_policy(env_name, make_small_algorithm(tandem.PPO, envs=2, **SMALL_GRAPH), 8)
    session = export_session(policy, mask=True)
    with EnvFactory(env_name) as env_factory:
        for seed in range(5):
            graph, _ = env_factory.primary_env.reset(seed=seed)
            mask = np.arange(len(graph.nodes)) % 5 != seed
            inputs = graph._asdict() | {"edge_links": graph.edge_links.astype(int), "mask": mask}
            assert session.run(None, inputs)[0] == policy(graph, mask)


class TimestampGraphEnv(MethodMaskEnv):
    observation_space, action_space = Graph(Box(0, 2e9, (1,), np.float64), None), Discrete(4)

    def sample_observation(self):
        return GraphInstance(1.7e9 + self.np_random.random((4, 1)), None, None)


@pytest.mark.slow
def test_graph_model_subtracts_node_offsets():
    policy = train_policy(TimestampGraphEnv, make_small_algorithm(tandem.PPO, **SMALL_GRAPH))
    session, actions = export_session(policy, mask=False), []
    for seed in range(9):
        graph, _ = TimestampGraphEnv().reset(seed=seed)
        inputs = {"nodes": graph.nodes, "edge_links": np.zeros((0, 2), int)}
        actions.append(session.run(None, inputs)[0].item())
        assert actions[-1] == policy(graph, np.ones(4))
    assert len(set(actions)) > 1


def test_model_that_differs_from_the_policy_is_not_written(monkeypatch):
    policy, original_call = train_policy(EchoEnv), PolicySignature.__call__
    Path("policy.onnx").write_text("previous contents")
    monkeypatch.setattr(
        PolicySignature, "__call__", lambda *arguments: (original_call(*arguments)[0] + 1e-4,)
    )
    with pytest.raises(tandem.ExportError, match="differ from the policy's by 5e-05"):
        tandem.export(policy, "policy.onnx")
    assert Path("policy.onnx").read_text() == "previous contents"


def test_failed_write_raises_storage_error_and_leaves_no_file():
    policy = train_policy(EchoEnv)
    with pytest.raises(tandem.StorageError, match="Cannot write policy"), limit_file_size(500):
        tandem.export(policy, "policy.onnx")
    assert not any(Path().iterdir())


def test_broken_converter_is_not_blamed_on_the_networks(monkeypatch):
    def fail_import(*arguments, **options):
        raise ImportError("cannot import name 'Effect' from 'jax.core'")

    policy = train_policy(EchoEnv)
    monkeypatch.setattr(jax2onnx, "to_onnx", fail_import)
    with pytest.raises(tandem.ExportError, match=r"cannot import name 'Effect'.*not the cause"):
        tandem.export(policy, "policy.onnx")


def test_unsupported_operation_is_blamed_on_the_networks():
    def build_actor(inputs, outputs, key):
        linear = eqx.nn.Linear(inputs, outputs, key=key)
        return eqx.nn.Sequential([linear, eqx.nn.Lambda(apply_on_host)])

    def apply_on_host(values):
        return jax.pure_callback(np.tanh, values, values, vmap_method="broadcast_all")

    policy = train_policy(EchoEnv, steps=4, networks=tandem.Networks(actor=build_actor))
    with pytest.raises(tandem.ExportError, match=r"pure_callback.*Build your networks"):
        tandem.export(policy, "policy.onnx")


def test_metadata_is_strict_json_without_secrets():
    policy = train_policy(EchoEnv)
    # Format 1 stored the arguments unredacted.
    origin = replace(policy.origin, env_kwargs=["api_key='hunter2'", "length=5"])
    path = tandem.export(replace(policy, origin=origin), "policy.onnx").path
    assert b"hunter2" not in path.read_bytes()
    metadata = json.loads(onnx.load(path).metadata_props[0].value, parse_constant=pytest.fail)
    assert metadata["spaces"]["observation"][1:3] == ["-Infinity", "Infinity"]
    assert "length=5" in metadata["origin"]["env_kwargs"]


def test_export_command(capsys):
    train_policy("Pendulum-v1", out="run")
    assert main(["export", "run", "policy.onnx"]) == 0
    assert "observation: float32 (batch, 3)" in capsys.readouterr().out
    metadata = json.loads(onnx.load("policy.onnx").metadata_props[0].value)
    assert metadata["origin"]["env"] == "Pendulum-v1"
    for arguments, message in [
        (["run", "run/policy.safetensors"], "ends in .onnx"),
        (["run", "policy.onnx", "--mask"], "needs discrete actions"),
        (["missing", "policy.onnx"], "no policy file"),
    ]:
        assert main(["export", *arguments]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.slow
def test_example_runs_with_only_onnxruntime_and_numpy():
    policy = train_policy("Pendulum-v1")
    tandem.export(policy, "policy.onnx")
    subprocess.run([sys.executable, "-m", "venv", "venv"], check=True)
    subprocess.run(["venv/bin/pip", "install", "-q", "onnxruntime", "numpy"], check=True)
    example = VERTEX_COVER_FILE.with_name("run_onnx.py")
    command = ["venv/bin/python", "-I", example, "policy.onnx", "1", "0", "2"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert json.loads(output) == pytest.approx(policy([1, 0, 2]), abs=2e-5)
