from dataclasses import replace

import jax
import numpy as np
import pytest
from support import (
    build_reference_batch,
    build_reference_critics,
    build_reference_mlp,
    load_reference,
    make_small_algorithm,
    open_trainer,
    read_checkpoint_bytes,
    train_quietly,
)
from support.envs import BaseTestEnv, CountingEnv, TwoPeaksEnv

import tandem
from tandem import QSM
from tandem.algorithms.qsm import DiffusionActorState, compute_actor_loss
from tandem.loops.builder import NetworkBuilder
from tandem.loops.critic_fitting import CriticState
from tandem.nn.diffusion import DiffusionActor, ResidualMLP
from tandem.nn.encoders import Encoder
from tandem.nn.mlp import MLP
from tandem.nn.optimiser import Optimiser, OptimiserConfig
from tandem.ops.diffusion import Diffusion, compute_noise_levels
from tandem.replay.buffer import Batch
from tandem.replay.samplers import Selection
from tandem.spaces.flat import FlatSpaces

CASES = {name: (case["inputs"], case["expected"]) for name, case in load_reference("qsm").items()}
TOLERANCE = {"abs": 1e-6}


@pytest.mark.parametrize("steps", [5, 10, 20])
def test_cosine_schedule_matches_reference(steps):
    _, expected = CASES[f"cosine_schedule_{steps}"]
    assert np.array(compute_noise_levels("cosine", steps)) == pytest.approx(
        np.array([*expected.values()]), **TOLERANCE
    )


def test_vp_and_linear_schedules():
    assert compute_noise_levels("vp", 5).beta == pytest.approx(
        [0.19587, 0.45882, 0.63578, 0.75488, 0.83503], abs=1e-5
    )
    assert compute_noise_levels("vp", 5).alpha_bar[-1] == pytest.approx(6.409e-3, abs=1e-6)
    assert compute_noise_levels("linear", 3).beta == pytest.approx([1e-4, 0.01005, 0.02])


def set_mish_activation(tree):
    is_mlp = lambda part: isinstance(part, MLP)  # noqa: E731
    return jax.tree.map(lambda mlp: replace(mlp, activation="mish"), tree, is_leaf=is_mlp)


def build_dppo_actor(inputs, exploration=0.1):
    """The reference's denoiser receives the diffusion step as one scalar."""
    identity = MLP((np.eye(1),), (np.zeros(1),))
    diffusion = Diffusion("cosine", inputs["steps"], "estimate", exploration, clip_actions=False)
    return DiffusionActor(
        Encoder(),
        set_mish_activation(build_reference_mlp(inputs["denoiser"])),
        identity,
        diffusion,
        2,
    )


def stack_noise(inputs):
    return np.stack([inputs["initial_noise"], *inputs["step_noise"]], axis=1)


def test_forward_noising_matches_reference():
    inputs, expected = CASES["forward_noising"]
    noised = Diffusion("cosine", 5, "estimate", 0, False).add_noise(
        *(np.array(inputs[key]) for key in ("action", "t", "noise"))
    )
    assert noised == pytest.approx(np.array(expected["noisy_action"]), **TOLERANCE)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("sample")])
def test_sampling_matches_dppo(name):
    inputs, expected = CASES[name]
    action = build_dppo_actor(inputs, inputs.get("min_std", 0))(
        np.array(inputs["obs"]), stack_noise(inputs)
    )
    assert action == pytest.approx(np.array(expected["action"]), **TOLERANCE)


def test_state_clipping_adds_exploration_noise_last():
    """With no predicted noise, a step divides by the root of 1 - beta."""
    diffusion = Diffusion("linear", 2, "state", exploration=0.1, clip_actions=True)
    noise = np.array([[[0.5, 2.0], [1.0, 0.0], [-1.0, -3.0]]])
    action = diffusion.sample(lambda x, t: x / [0.9999, 0.9999 * 0.98][t] ** 0.5, noise, True)
    assert action[0] == pytest.approx([0.5465, 0.7], abs=1e-4)


def test_actor_loss_and_gradient_match_reference(full_precision):
    inputs, expected = CASES["actor_loss"]
    batch = Batch(np.array(inputs["obs"]), np.array(inputs["action"]), *[None] * 4)
    loss, gradient = jax.jit(jax.value_and_grad(compute_actor_loss))(
        build_dppo_actor(inputs),
        set_mish_activation(build_reference_critics(inputs)),
        batch,
        np.array(inputs["t"]),
        np.array(inputs["noise"]),
        guidance=inputs["q_grad_coeff"],
    )
    assert loss == pytest.approx(expected["loss"], **TOLERANCE)
    gradients = gradient.denoiser, build_reference_mlp(expected["denoiser_grad"])
    for actual, item in zip(*map(jax.tree.leaves, gradients), strict=True):
        assert np.asarray(actual) == pytest.approx(item, **TOLERANCE)


def test_critic_loss_matches_reference(full_precision):
    inputs, expected = CASES["critic_loss"]
    critics, targets = (
        set_mish_activation(build_reference_critics(inputs, end)) for end in ("", "_target")
    )
    state = CriticState(critics, targets, Optimiser.create(critics, OptimiserConfig()), 0)
    _, metrics = jax.jit(QSM.preset("dppo").update_critics)(
        state,
        DiffusionActorState(build_dppo_actor(inputs), None, 0),
        build_reference_batch(inputs),
        stack_noise(inputs),
        0.0,
    )
    total = metrics["critic_1_loss"] + metrics["critic_2_loss"]
    assert total == pytest.approx(expected["loss"], **TOLERANCE)


@pytest.mark.parametrize(
    ("preset", "weights"),
    [
        ("paper", 32 + 65 * 128 + 129 * 128 + 133 * 512 + 513 * 512 + 513),
        ("dppo", 17 * 32 + 33 * 16 + 21 * 512 + 2 * 513 * 512 + 513),
    ],
)
def test_presets_have_published_denoiser_sizes(preset, weights):
    spaces = FlatSpaces(BaseTestEnv.observation_space, BaseTestEnv.action_space, "float32")
    algorithm = QSM.preset(preset)
    actor = algorithm.actor(
        NetworkBuilder(algorithm, spaces, tandem.Networks(), np.random.default_rng(0))
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(actor)) == weights


def test_residual_block_has_no_output_activation():
    layers = MLP(tuple(np.array([[w]]) for w in (-1.0, 2.0, 3.0, 10.0)), (np.zeros(1),) * 4)
    assert ResidualMLP(layers)(np.array([[1.0], [-1.0]])).ravel().tolist() == [-10, 70]


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["paper", "dppo"])
def test_presets_train_and_load(preset):
    run = train_quietly(
        BaseTestEnv, 100, QSM.preset(preset, warmup_steps=20, batch_size=8), out="run"
    )
    assert tandem.load("run")(np.ones(3)) == run.policy(np.ones(3))


@pytest.mark.slow
def test_policy_keeps_both_modes():
    policy = train_quietly(TwoPeaksEnv, 3000, QSM(), eval_every=0).policy
    samples = policy(np.zeros((1000, 1)), sample=True)
    assert all((np.linalg.norm(samples - peak, axis=1) < 0.5).mean() > 0.3 for peak in (-0.6, 0.6))
    assert abs(policy(np.zeros(1))) == pytest.approx([0.6, 0.6], abs=0.1)
    assert (policy(np.zeros(1)) == policy(np.zeros(1))).all()
    with pytest.raises(tandem.SettingError, match="no density"):
        policy.score(np.zeros(1), np.zeros(2))


def test_policy_is_invariant_to_reward_scale():
    def train_and_act(factor):
        class ScaledRewardEnv(BaseTestEnv):
            def compute_reward(self, action):
                return -factor * float(action[0] - 1) ** 2

        return train_quietly(ScaledRewardEnv, 300, make_small_algorithm(QSM), eval_every=0).policy(
            np.zeros(3)
        )

    assert train_and_act(100) == pytest.approx(train_and_act(1), abs=0.02)
    assert train_and_act(0.01) == pytest.approx(train_and_act(1), abs=0.02)


class PowerRewardEnv(CountingEnv):
    def compute_reward(self, action):
        return 10.0**self.t


CHUNK_SETTINGS = {
    "chunk": 3,
    "envs": 1,
    "n_step": 1,
    "gamma": 0.5,
    "normalise_rewards": "off",
    "reward_scale": 1,
}


@pytest.mark.parametrize(
    ("terminates", "prioritised"), [(False, False), (True, False), (True, True)]
)
def test_chunk_is_discounted_by_executed_steps(terminates, prioritised):
    env = PowerRewardEnv(length=5, terminates=terminates)
    with open_trainer(
        60, make_small_algorithm(QSM, prioritised=prioritised, **CHUNK_SETTINGS), env
    ) as trainer:
        [selection] = trainer.sampler.sample(np.random.default_rng(0), (16, 16))
        starts = np.unique(selection.indices)
        batch = trainer.load_batches([Selection(trainer.buffer, starts)], n_step=1)
    assert set(starts % 5) == {0, 3} and starts.max() > 40
    sent_actions = np.array(env.received_actions).ravel() / 2
    for start, action, reward, discount, next_observation in zip(starts, *batch[1:5], strict=True):
        if start % 5 == 0:
            assert (reward, discount, next_observation[2]) == (1 + 5 + 25, 0.125, 3)
            assert action == pytest.approx(sent_actions[start : start + 3])
        else:
            assert (reward, discount, next_observation[2]) == (
                1000 + 5000,
                0.25 * (not terminates),
                5,
            )
            assert action[:2] == pytest.approx(sent_actions[start : start + 2])
            assert action[2] not in (0, action[1]), "the planned action, not padding"


def test_chunked_run_resumes_exactly_and_policy_executes_whole_chunks():
    algorithm = make_small_algorithm(QSM, chunk=3, history=2, prioritised=True)
    train_quietly("Pendulum-v1", 160, algorithm, out="whole", eval_every=0)
    for steps in 88, 160:
        train_quietly("Pendulum-v1", steps, algorithm, out="parts", eval_every=0, horizon=160)
    assert read_checkpoint_bytes("whole") == read_checkpoint_bytes("parts")

    policy, observations = tandem.load("whole"), np.random.default_rng(0).normal(size=(4, 3))

    def run_episode(observations):
        policy.reset()
        return [policy(observation).item() for observation in observations]

    first = run_episode(observations)
    assert len(set(first)) == 4 and run_episode(observations) == first
    assert run_episode(observations[[0, 2, 2, 3]]) == first, (
        "a chunk ignores its later observations"
    )
    assert run_episode(observations[[0, 1, 1, 3]])[3] != first[3]
    with pytest.raises(tandem.EnvError, match="Call reset first"):
        policy(observations)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"gsde": True}, "gsde"),
        ({"residual": True}, "odd number of equal"),
        ({"clone_updates": 5}, "without demos"),
        ({"chunk": 50, "replay_size": 100}, "at least"),
    ],
)
def test_conflicting_settings_are_rejected(settings, cause):
    with pytest.raises(tandem.SettingError, match=cause):
        train_quietly(BaseTestEnv, algorithm=QSM(**settings))
