"""The built-in encoders, and custom networks and optimisers."""

import json
from functools import partial
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from numpy.testing import assert_allclose
from support import (
    EACH_OFF_POLICY,
    SMALL_FLAGS,
    make_small_algorithm,
    open_trainer,
    read_checkpoint_bytes,
    read_files,
    train_quietly,
)
from support.envs import EchoEnv, make_env_class

import tandem
from tandem import Networks
from tandem.cli.main import main
from tandem.nn.convolution import apply_convolution
from tandem.nn.gru import GRU
from tandem.nn.mlp import MLP

NESTED = Dict(camera=Box(0, 255, (9, 10, 3), np.uint8), rest=Tuple([Discrete(3), Box(0, 1, (2,))]))


def build_mlp(inputs, outputs, key, width=16, activation=jax.nn.relu):
    return eqx.nn.MLP(inputs, outputs, width, 1, activation, key=key)


class NestedEncoder(eqx.Module):
    convolution: eqx.nn.Conv2d
    order: jax.Array

    def __init__(self, example, key):
        shapes = jax.tree.map(np.shape, example)
        assert shapes == {"camera": (3, 9, 10), "rest": ((3,), (2,))}
        self.convolution = eqx.nn.Conv2d(3, 2, 5, stride=4, key=key)
        self.order = jax.random.permutation(key, 5)

    def __call__(self, observations):
        rest = jnp.concatenate(observations["rest"])[self.order]
        return jnp.concatenate([self.convolution(observations["camera"]).ravel(), rest])


CUSTOM_NETWORKS = Networks(
    encoder=NestedEncoder,
    actor=build_mlp,
    critic=lambda inputs, outputs, key: build_mlp(inputs, "scalar", key),
    encoder_optimiser=optax.adagrad(1e-2),
    actor_optimiser=optax.chain(optax.clip_by_global_norm(1), optax.adamw(1e-3)),
    critic_optimiser=optax.sgd(optax.linear_schedule(1e-2, 0, 100), momentum=0.9),
)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param(
            {
                "algorithm_class": tandem.TD3,
                "gsde": True,
                "gsde_features": "state",
                "gsde_rollout": 32,
            },
            marks=pytest.mark.slow,
        ),
        pytest.param({"algorithm_class": tandem.PPO}, marks=pytest.mark.slow),
        pytest.param({"algorithm_class": tandem.QSM}, marks=pytest.mark.slow),
    ],
)
def test_custom_parts_train_resume_and_load(settings):
    env = make_env_class(NESTED, Box(-1, 1, (2,)))
    run = partial(
        train_quietly,
        env,
        algorithm=make_small_algorithm(**settings),
        networks=CUSTOM_NETWORKS,
        eval_every=0,
    )
    policy = run(120, out="whole").policy
    for steps in 80, 120:
        run(steps, out="parts")
    assert read_checkpoint_bytes("parts") == read_checkpoint_bytes("whole")
    observations = NESTED.sample()
    assert (
        tandem.load("parts", networks=CUSTOM_NETWORKS)(observations) == policy(observations)
    ).all()
    with pytest.raises(tandem.SettingError, match=r"your own encoder and actor.*Pass the networks"):
        tandem.load("parts")


@EACH_OFF_POLICY
@pytest.mark.slow
def test_custom_networks_learn(algorithm_class):
    networks = Networks(actor=partial(build_mlp, width=32), critic=partial(build_mlp, width=64))
    run = train_quietly(
        EchoEnv,
        2500,
        algorithm_class(gamma=0),
        networks=networks,
        eval_episodes=10,
        eval_every=2500,
    )
    assert run.score / 5 > -0.25  # A zero action gives -0.5 a step.


@pytest.mark.parametrize("frozen", ["encoder", "actor", "critic"])
@pytest.mark.slow
def test_each_optimiser_updates_its_own_part(frozen):
    rates = {name: 0.01 * (name != frozen) for name in ("encoder", "actor", "critic")}
    networks = Networks(**{f"{name}_optimiser": optax.sgd(rate) for name, rate in rates.items()})
    algorithm, states = make_small_algorithm(tandem.TD3, history=2, history_encoder="gru"), []
    for steps in 4, 80:
        with open_trainer(steps, algorithm, EchoEnv, networks) as trainer:
            critics, actor = (half[0] for half in trainer.learner.state)
        states.append([actor.encoder, critics.encoder, actor.network, critics.members])
    same = [bool(eqx.tree_equal(*pair)) for pair in zip(*states, strict=True)]
    assert same == [name == frozen for name in ("encoder", "encoder", "actor", "critic")]


@EACH_OFF_POLICY
def test_tau_of_one_copies_whole_network(algorithm_class):
    env = make_env_class(NESTED, Box(-1, 1, (2,)))
    with open_trainer(
        80, make_small_algorithm(algorithm_class, tau=1), env, Networks(encoder=NestedEncoder)
    ) as trainer:
        critics, actor = trainer.learner.state
    assert eqx.tree_equal(critics.targets, critics.critics)
    assert not issubclass(algorithm_class, tandem.TD3) or eqx.tree_equal(actor.target, actor.actor)


@pytest.mark.parametrize(
    "other_networks",
    [
        Networks(actor=partial(build_mlp, activation=jnp.tanh), critic=build_mlp),
        Networks(actor=partial(build_mlp, width=8), critic=build_mlp),
        Networks(actor=build_mlp, critic=partial(build_mlp, width=8)),
    ],
)
def test_resume_rejects_different_networks(other_networks):
    train_quietly(EchoEnv, 8, out="run", networks=Networks(actor=build_mlp, critic=build_mlp))
    before = read_files("run")
    with pytest.raises(
        tandem.SettingError, match=r"(networks differ|other networks).*Pass the (ones|original)"
    ):
        train_quietly(EchoEnv, 16, out="run", networks=other_networks)
    assert read_files("run") == before


def build_batch_norm_mlp(inputs, outputs, key):
    return eqx.nn.Sequential(
        [eqx.nn.BatchNorm(inputs, "batch", mode="batch"), build_mlp(inputs, 2, key)]
    )


@pytest.mark.parametrize(
    ("parts", "settings", "message"),
    [
        (
            {"actor": lambda inputs, outputs, key: build_mlp(inputs, 5, key)},
            {},
            "returns 5 values, but outputs=2",
        ),
        ({"actor": lambda inputs, outputs, key: None}, {}, "returned None"),
        ({"actor": build_batch_norm_mlp}, {}, "keeps state between calls"),
        ({"encoder": lambda example, key: eqx.nn.Dropout()}, {}, "needs a random key"),
        (
            {"encoder": lambda example, key: lambda observations: {"a": observations}},
            {},
            "gives a dict",
        ),
        ({"encoder_optimiser": optax.sgd(1)}, {}, "no encoder with weights"),
        ({"actor": build_mlp}, {"gsde": True}, "Set gsde_features"),
        ({"critic": lambda key: None}, {}, r"a function of \(inputs, outputs, key\)"),
        ({"critic_optimiser": optax.adam}, {}, r"Pass one like optax.adam\(1e-3\)"),
    ],
)
def test_unusable_parts_are_rejected(parts, settings, message):
    with pytest.raises(tandem.SettingError, match=message):
        train_quietly(
            EchoEnv, algorithm=make_small_algorithm(**settings), networks=Networks(**parts)
        )


def test_cli_loads_networks_from_file(capsys):
    Path("mine.py").write_text(
        "import equinox, tandem\n"
        "nets = tandem.Networks(actor=lambda i, o, key: equinox.nn.Linear(i, o, key=key))"
    )
    start = ["train", "ddpg", "Pendulum-v1", "--steps=8", "--out=run", "--dtype=float64"]
    assert main([*start, *SMALL_FLAGS, "--networks=mine.py:nets"]) == 0
    assert main(["eval", "run"]) == 2
    capsys.readouterr()
    assert main(["eval", "run", "--networks=mine.py:nets", "--episodes=1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean"] < 0


@pytest.mark.usefixtures("full_precision")
@pytest.mark.parametrize("stride", [2, 4])
def test_patch_product_equals_convolution(stride):
    rng = np.random.default_rng(0)
    images, kernel = rng.normal(size=(2, 12, 16, 3)), rng.normal(size=(2, 2, stride, stride, 3, 5))
    square = kernel.transpose(0, 2, 1, 3, 4, 5).reshape(2 * stride, 2 * stride, 3, 5)
    expected = jax.lax.conv_general_dilated(
        images, square, (stride, stride), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    layer = MLP((kernel.reshape(-1, 5),), (np.ones(5),))
    assert_allclose(apply_convolution(layer, images, stride), expected + 1)


@pytest.mark.usefixtures("full_precision")
def test_gru_matches_equinox():
    rng = np.random.default_rng(0)
    gru, sequence = GRU.create(3, 4, rng, "float64"), rng.normal(size=(5, 3))
    (input_weight,), (state_weight,) = gru.from_input.weights, gru.from_state.weights
    (input_bias,), (state_bias,) = gru.from_input.biases, gru.from_state.biases
    bias = input_bias + np.where(np.arange(12) < 4, 0, state_bias)
    parts = [
        np.roll(part, -4, 0) for part in (input_weight.T, state_weight.T, bias)
    ]  # Its candidate comes last.
    cell = eqx.tree_at(
        lambda cell: [cell.weight_ih, cell.weight_hh, cell.bias, cell.bias_n],
        eqx.nn.GRUCell(3, 4, key=jax.random.key(0)),
        [*parts, state_bias[:4]],
    )
    state = np.zeros(4)
    for item in sequence:
        state = cell(item, state)
    assert_allclose(gru(sequence[None])[0], state)


@pytest.mark.usefixtures("full_precision")
@pytest.mark.parametrize(
    "settings",
    [{}, {"gsde": True}, {"algorithm_class": tandem.TD3, "history": 3, "history_encoder": "gru"}],
)
def test_numpy_and_jax_actions_agree(settings):
    env = make_env_class(NESTED, Box(-1, 1, (2,)))
    actor = train_quietly(
        env, 4, make_small_algorithm(dtype="float64", **settings), eval_every=0
    ).policy.actor
    rng = np.random.default_rng(0)
    observations = rng.random((7, 3, 275) if "history" in settings else (7, 275))
    noise = rng.normal(size=(7, *actor.noise.shape))
    assert type(actor(observations, noise)) is np.ndarray
    assert_allclose(
        actor(observations, noise), jax.jit(type(actor).__call__)(actor, observations, noise)
    )
