import json
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import tandem
from tandem.envs.batched.construction import get_env_spaces
from tandem.envs.factory import EnvFactory
from tandem.loops.interfaces import TrainingContext
from tandem.loops.on_policy import OnPolicy
from tandem.nn.critics import Critics
from tandem.nn.encoders import Encoder
from tandem.nn.mlp import MLP
from tandem.policy import Origin
from tandem.replay.buffer import Batch

ROOT = Path(__file__).parents[2]
TEST_ENVS_FILE = ROOT / "tests" / "support" / "envs.py"
STORED_RUNS = ROOT / "tests" / "data" / "runs"
VERTEX_COVER_FILE = ROOT / "examples" / "vertex_cover.py"
TANDEM_COMMAND = [sys.executable, "-m", "tandem"]

SMALL = {"actor_layers": (16,), "critic_layers": (16,), "batch_size": 16}
SMALL_OFF_POLICY, SMALL_ON_POLICY = SMALL | {"warmup_steps": 40}, SMALL | {"rollout_steps": 56}
SMALL_MODEL = {"model_layers": (16,), "latent_size": 8, "unroll": 2, "updates_per_round": 8}
SMALL_MODEL |= {"simulations": 4, "candidates": 2, "value_bins": 21}
SMALL_GRAPH = {"graph_layers": 1, "graph_size": 8}
SMALL_FLAGS = ["--actor-layers=16", "--critic-layers=16", "--batch-size=16", "--warmup-steps=40"]


REQUIRES_DM_CONTROL = pytest.mark.skipif(
    not find_spec("dm_control"), reason="dm_control is not installed"
)


def parametrize_first_fast(names, first, *others):
    """Like `parametrize`, but marks every case after the first as slow."""
    slow = (pytest.param(*(c if "," in names else [c]), marks=pytest.mark.slow) for c in others)
    return pytest.mark.parametrize(names, [first, *slow])


EACH_OFF_POLICY = parametrize_first_fast(
    "algorithm_class", tandem.SAC, tandem.TD3, tandem.DDPG, tandem.QSM
)


def make_small_algorithm(algorithm_class=tandem.SAC, **changes):
    if issubclass(algorithm_class, OnPolicy):
        changes.pop("warmup_steps", None)
        return algorithm_class(**SMALL_ON_POLICY | changes)
    if algorithm_class is tandem.EfficientZero:
        return algorithm_class(**SMALL_OFF_POLICY | SMALL_MODEL | changes)
    return algorithm_class(**SMALL_OFF_POLICY | changes)


def load_reference(name):
    """Return the inputs and outputs of the original implementations."""
    return json.loads((ROOT / "tests" / "data" / f"{name}.json").read_text())


def build_reference_mlp(layers, dtype="float64"):
    return MLP(*(tuple(np.array(layer[part], dtype) for layer in layers) for part in "wb"))


def build_reference_batch(inputs, dtype="float64"):
    keys = "obs", "action", "reward", "terminated", "next_obs", "reward"
    batch = Batch(*(np.array(inputs[key], dtype) for key in keys))
    discount = inputs["gamma"] * (1 - batch.discount)
    return batch._replace(discount=discount, weight=np.ones_like(discount))


def build_reference_critics(inputs, suffix="", dtype="float64"):
    return Critics(
        Encoder(), tuple(build_reference_mlp(inputs[name + suffix], dtype) for name in ("q1", "q2"))
    )


def get_stored_transitions(trainer):
    """Return every row of a trainer's buffer as a one-step transition with gamma=1."""
    buffer = trainer.buffer
    return buffer.get_n_step_batch(
        np.arange(max(0, buffer.count - buffer.size), buffer.count), 1, 1.0
    )


def train_quietly(env, steps=200, algorithm=None, **options):
    options = {"progress": False, "eval_episodes": 1, **options}
    return tandem.train(algorithm or make_small_algorithm(), env, steps, **options)


def run_command(*arguments, **options):
    return subprocess.run(
        [*TANDEM_COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def read_checkpoint_bytes(directory):
    """Return the bytes of a run's policy file, and of each array in its checkpoint."""
    state = load_file(Path(directory, "checkpoint", "state.safetensors"))
    array_bytes = {name: array.tobytes() for name, array in state.items()}
    return array_bytes | {"policy": Path(directory, "policy.safetensors").read_bytes()}


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def read_metric_rows(directory):
    return [json.loads(line) for line in Path(directory, "metrics.jsonl").read_text().splitlines()]


@contextmanager
def open_trainer(steps, algorithm, env, networks=None, horizon=None, demos=None):
    """Yield the trainer after `steps`, for tests that inspect its buffer or its critics."""
    with EnvFactory(env) as env_factory:
        spaces = algorithm.build_spaces(*get_env_spaces(env_factory.primary_env))
        origin = Origin(algorithm.name, algorithm.to_dict(), None)
        networks = networks or tandem.Networks()
        context = TrainingContext(
            env_factory, spaces, networks, origin, 0, horizon or steps, "cpu", demos
        )
        with closing(algorithm.resolve_settings(env_factory, spaces).trainer(context)) as trainer:
            while trainer.steps < steps:
                trainer.advance()
            yield trainer


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} seconds"
        time.sleep(0.02)
    return result
