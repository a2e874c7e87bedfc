"""The on-policy update: its losses, its options and probes with known answers."""

from functools import partial

import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import (
    build_reference_mlp,
    load_reference,
    make_small_algorithm,
    open_trainer,
    parametrize_first_fast,
    read_metric_rows,
    train_quietly,
)
from support.envs import (
    BarImageEnv,
    BaseTestEnv,
    CountingEnv,
    DelayedRewardEnv,
    EchoEnv,
    ObservationRewardEnv,
)

import tandem
from tandem import A2C, PPO, Reinforce
from tandem.algorithms.policy_gradient import compute_actor_loss, compute_value_loss
from tandem.loops.on_policy import RolloutBatch
from tandem.nn.actors import CategoricalActor
from tandem.nn.encoders import Encoder
from tandem.ops.distributions import Categorical
from tandem.ops.returns import compute_explained_variance, compute_gae, standardise_masked

CASES = load_reference("returns")
UNNORMALISED = {"normalise_observations": False, "normalise_rewards": "off", "reward_scale": 1}


@pytest.fixture(params=[Reinforce, A2C, PPO])
def algorithm_class(request):
    return request.param


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("gae")])
def test_gae_matches_reference(name):
    inputs = {key: np.array(value) for key, value in CASES[name]["inputs"].items()}
    reward, value, done = (inputs[key].reshape(6, -1) for key in ("reward", "value", "done"))
    next_value = np.vstack([value[1:], inputs["last_value"].reshape(1, -1)])
    rows = np.arange(done.size).reshape(done.shape)
    previous = np.vstack([-np.ones_like(rows[0]), np.where(done, -1, rows)[:-1]])
    columns = reward, inputs["gamma"] * (1 - done), value, next_value, previous
    actual = compute_gae(*map(np.ravel, columns), gae_lambda=inputs["lambda"])
    assert_allclose(actual, np.ravel(CASES[name]["expected"]["advantage"]), atol=1e-8)


@pytest.mark.parametrize("gamma", [0.99, 0.9])
def test_discounted_returns_match_reference(gamma):
    case, zeros = CASES[f"discounted_returns_gamma_{gamma}"], np.zeros(6)
    reward = np.array(case["inputs"]["reward"])
    actual = compute_gae(reward, np.full(6, gamma), zeros, zeros, np.arange(6) - 1)
    assert_allclose(actual, case["expected"]["returns"])


def test_returns_stay_finite_over_a_long_episode():
    ones = np.ones(100_000, np.float32)
    actual = compute_gae(ones.astype(int), 0.9 * ones, 0 * ones, 0 * ones, np.arange(len(ones)) - 1)
    assert (actual[0], actual[-1]) == (pytest.approx(10), 1)


def test_entropy_weight_decay_matches_reference():
    case = CASES["entropy_weight_schedule"]
    actual = list(map(A2C.preset("paper").compute_entropy_weight, case["inputs"]["step"]))
    assert_allclose(actual, case["expected"]["weight"], rtol=1e-6)


def test_masked_categorical_matches_reference():
    inputs, expected = (CASES["masked_categorical"][key] for key in ("inputs", "expected"))
    distribution = Categorical.from_mask(
        *(np.array(inputs[key])[:, None] for key in ("mask", "logits"))
    )
    assert_allclose(
        distribution.log_prob(np.c_[inputs["action"]])[:, 0], expected["log_prob"], atol=1e-8
    )
    assert_allclose(distribution.entropy()[:, 0], expected["entropy"], atol=1e-8)


@given(
    st.lists(st.tuples(st.booleans(), st.floats(-1e4, 1e4)), min_size=1).filter(
        lambda options: any(allowed for allowed, _ in options)
    ),
    st.sampled_from([None, -1, 1]) | st.floats(-1, 1),
)
def test_masked_action_is_never_sampled(options, noise):
    allowed, logits = np.float32(options).T[:, None, None]
    action = Categorical.from_mask(allowed > 0, logits).select_action(
        noise if noise is None else np.float32([[noise]])
    )
    assert allowed.flat[int(action.item())]


def compute_loss_and_gradient(
    old, actions, advantage, clip=0.0, entropy_weight=0.0, valid_mask=True
):
    """For the policy (0.7, 0.2, 0.1), whose actions had the probabilities `old`."""
    layers = build_reference_mlp([{"w": [[0, 0, 0]], "b": np.log([0.7, 0.2, 0.1])}], "float32")
    actor = CategoricalActor(Encoder(columns=(3, None)), layers, (3,))
    batch = RolloutBatch(
        np.ones((len(old), 4)), np.c_[actions], np.log(old), np.array(advantage), None
    )
    valid_mask = np.broadcast_to(valid_mask, len(old))
    gradient, actual = jax.jit(jax.grad(compute_actor_loss, has_aux=True), static_argnums=3)(
        actor, batch, valid_mask, clip, entropy_weight
    )
    return actual, gradient.network.biases[0]


def test_unclipped_loss_and_entropy_bonus():
    actual, _ = compute_loss_and_gradient(
        [0.5, 0.5, 1], [0, 2, 1], [2, -1, 99], 0, 0.1, valid_mask=[True, True, False]
    )
    assert actual["entropy"] == pytest.approx(0.801819, abs=1e-5)
    assert actual["actor_loss"] == pytest.approx((0.713350 - 2.302585) / 2 - 0.0801819, abs=1e-5)


@pytest.mark.parametrize(
    ("old", "advantage", "loss", "has_gradient"),
    [
        (0.5, 1, -1.3, False),
        (0.5, -1, 1.4, True),
        (1, -1, 0.7, True),
        (0.7, 2, -2, True),
        (1e-30, 1, -1.3, False),
    ],
)
def test_clip_removes_gradient_only_beyond_range(old, advantage, loss, has_gradient):
    actual, gradient = compute_loss_and_gradient([old], [0], [advantage], clip=0.3 + 1e-6)
    assert actual["actor_loss"] == pytest.approx(loss, abs=1e-5)
    assert bool(gradient.any()) == has_gradient


def test_kl_estimate_is_exact_and_non_negative():
    actual, _ = compute_loss_and_gradient([0.6] * 3 + [0.2, 0.2], [0, 0, 0, 1, 2], [0] * 5)
    assert actual["kl"] == pytest.approx(0.046139, abs=1e-5)
    assert 0 <= compute_loss_and_gradient([0.7], [0], [0])[0]["kl"] < 1e-9


def test_standardisation_and_explained_variance():
    assert_allclose(
        standardise_masked(np.array([1.0, 3, 9]), np.array([True, True, False]))[:2], [-1, 1]
    )
    assert standardise_masked(np.array([5.0, 9]), np.array([True, False]))[0] == 5
    targets = np.array([0.0, 2, 4])
    actual = [
        compute_explained_variance(estimate, targets)
        for estimate in (targets + 1, targets / 2, 0 * targets)
    ]
    assert (actual, compute_explained_variance(targets, 0 * targets)) == ([1, 0.75, 0], 0)


def collect_first_rollout(env, **settings):
    algorithm = make_small_algorithm(
        A2C, envs=1, rollout_steps=10, normalise_advantages="off", **UNNORMALISED | settings
    )
    with open_trainer(9, algorithm, env) as trainer:
        trainer.collector.collect_steps()
        value = trainer.learner.state.critics.critic(np.zeros((1, 3), np.float32))[0]
        return *trainer.estimate_advantages(), float(value)


@pytest.mark.parametrize("terminates", [False, True])
def test_rollout_bootstraps_at_truncation_and_rollout_end(terminates):
    batch, actual, value = collect_first_rollout(
        BaseTestEnv(4, terminates), gamma=0.5, gae_lambda=0
    )
    final_value = 0 if terminates else value
    episode = [
        1.875 + final_value / 16,
        1.75 + final_value / 8,
        1.5 + final_value / 4,
        1 + final_value / 2,
    ]
    assert_allclose(batch.value_target, [*episode * 2, 1.5 + value / 4, 1 + value / 2], 1e-5)
    assert_allclose(batch.advantage[2:4], [1 - value / 2, 1 + final_value / 2 - value], 1e-5)
    assert actual["mean_advantage"] == pytest.approx(batch.advantage.mean())
    other_batch, *_ = collect_first_rollout(
        BaseTestEnv(4, terminates), gamma=0.5, gae_lambda=0, critic_target="advantage"
    )
    assert_allclose(other_batch.value_target, batch.advantage + value, 1e-5)


def test_advantages_do_not_cross_episodes():
    class LateRewardEnv(BaseTestEnv):
        def compute_reward(self, action):
            return 100.0 if self.episode else 1.0

    plain, changed = (
        collect_first_rollout(env)[0].advantage for env in (BaseTestEnv(), LateRewardEnv())
    )
    assert (plain == changed).tolist() == [True] * 5 + [False] * 5


def test_update_reports_metrics(algorithm_class):
    train_quietly(
        CountingEnv,
        130,
        make_small_algorithm(algorithm_class, envs=1, rollout_steps=65, batch_size=64),
        out="run",
    )
    last = read_metric_rows("run")[-1]
    names = "actor_loss critic_loss mean_advantage entropy kl explained_variance"
    assert np.isfinite([last[name] for name in names.split()]).all()
    assert (last["updates"], last["kl"] >= 0, abs(last["mean_advantage"]) > 1e-3) == (2, True, True)


@pytest.mark.slow
def test_single_row_minibatch_is_used_and_entropy_is_averaged_over_rows():
    settings = {
        "rollout_steps": 65,
        "batch_size": 64,
        "passes": 3,
        "learning_rate": 0,
        "log_std": 0,
    }
    algorithm = make_small_algorithm(
        PPO, envs=1, normalise_advantages="minibatch", **settings | UNNORMALISED
    )
    with open_trainer(65, algorithm, EchoEnv) as trainer:
        actual, state = trainer.get_metrics(), trainer.learner.state
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))
    assert [half.optimiser.state[1][0].count for half in state] == [6, 6]
    assert (actual["entropy"], actual["kl"]) == pytest.approx((1.4189385, 0), abs=1e-6)


def test_kl_limit_stops_actor_for_one_rollout():
    algorithm = make_small_algorithm(
        PPO, envs=1, kl_limit=1e-9, passes=5, rollout_steps=32, **UNNORMALISED
    )
    with open_trainer(96, algorithm, EchoEnv) as trainer:
        assert [half.optimiser.state[1][0].count for half in trainer.learner.state] == [30, 3]


def test_averaged_critic_supplies_values():
    algorithm = make_small_algorithm(
        A2C, envs=1, critic_tau=1e-9, critic_target="advantage", gae_lambda=0, **UNNORMALISED
    )
    with (
        open_trainer(56, algorithm, BaseTestEnv) as first,
        open_trainer(560, algorithm, BaseTestEnv) as last,
    ):
        before, after = first.get_metrics(), last.get_metrics()
    assert after["mean_advantage"] == pytest.approx(before["mean_advantage"], abs=1e-4)
    assert after["critic_loss"] < before["critic_loss"] / 5


def test_paper_presets_have_published_values():
    def get_values(algorithm_class, *names):
        return [getattr(algorithm_class.preset("paper"), name) for name in names]

    setting_names = (
        "gamma",
        "gae_lambda",
        "batch_size",
        "passes",
        "clip",
        "entropy_weight",
        "critic_target",
    )
    assert get_values(Reinforce, *setting_names) == [0.99, 1, 16, 1, 0, 0, "return"]
    assert get_values(A2C, *setting_names) == [0.99, 0.95, 16, 1, 0, 0.05, "return"]
    assert get_values(PPO, *setting_names) == [0.99, 0.95, 64, 10, 0.2, 0, "advantage"]
    assert get_values(PPO, "rollout_steps", "learning_rate", "max_grad_norm") == [2048, 3e-4, 0.5]
    weights = train_quietly(EchoEnv, 1, PPO.preset("paper")).policy.actor.network.weights
    assert_allclose(weights[1].T @ weights[1], 2 * np.eye(64), atol=1e-5)
    assert np.linalg.norm(weights[2]) == pytest.approx(0.01)


def learn_values(algorithm_class, env, observations=((0, 0, 0),)):
    rates = {"learning_rate": 0.03, "schedule": "linear", "final_rate_fraction": 0}
    with open_trainer(
        6000, make_small_algorithm(algorithm_class, envs=4, gamma=0.9, **rates | UNNORMALISED), env
    ) as trainer:
        return trainer.learner.state.critics.critic(np.float32(observations)).tolist()


def test_critic_learns_known_values(algorithm_class):
    assert learn_values(algorithm_class, partial(BaseTestEnv, 1, True)) == pytest.approx(
        [1], abs=0.03
    )
    observations = [[0.5, 0, 0], [-0.5, 0, 0]]
    assert learn_values(
        algorithm_class, partial(ObservationRewardEnv, 1, True), observations
    ) == pytest.approx([0.5, -0.5], abs=0.08)
    delayed = learn_values(
        algorithm_class, partial(DelayedRewardEnv, 3, True), [[0, 0, 0], [0, 0, 1], [0, 0, 2]]
    )
    assert delayed == pytest.approx([0.81, 0.9, 1], abs=0.04)
    assert learn_values(algorithm_class, BaseTestEnv) == pytest.approx([10], abs=0.2)
    assert learn_values(algorithm_class, partial(BaseTestEnv, 5, True))[0] < 4.1


@pytest.mark.parametrize("gsde", [False, True])
@parametrize_first_fast("algorithm_class", PPO, Reinforce, A2C)
@pytest.mark.slow
def test_policy_finds_optimum_within_asymmetric_bounds(algorithm_class, gsde):
    half_range, optimum = np.array([1, 0.05, 5]), np.array([0.5, 0.02, 17])

    class TargetActionEnv(BaseTestEnv):
        action_space = Box(np.float32([-1, 0, 10]), np.float32([1, 0.1, 20]))

        def compute_reward(self, action):
            return -np.linalg.norm((action - optimum) / half_range)

    algorithm = algorithm_class(gsde=gsde, log_std=-1.5, schedule="linear")
    policy = train_quietly(
        partial(TargetActionEnv, 1, True), 12_000, algorithm, eval_every=0
    ).policy
    assert (abs(policy(np.zeros(3)) - optimum) / half_range < 0.2).all()


@pytest.mark.parametrize(
    ("algorithm_class", "space"),
    [
        (Reinforce, Discrete(3, start=-1)),
        (A2C, MultiBinary((1, 2))),
        (PPO, MultiDiscrete([[2, 4]], np.int16, start=[[5, -2]])),
    ],
)
@pytest.mark.slow
def test_discrete_actions_learn_identity(algorithm_class, space):
    class IdentityEnv(BaseTestEnv):
        observation_space = action_space = space

        def sample_observation(self):
            return space.sample()

        def compute_reward(self, action):
            assert space.contains(action)
            return np.mean(action == self.observation)

    space.seed(0)
    assert (
        train_quietly(
            IdentityEnv, 6000, algorithm_class(gamma=0), eval_episodes=10, eval_every=6000
        ).score
        == 5
    )


@pytest.mark.slow
def test_policy_learns_from_images():
    assert (
        train_quietly(
            BarImageEnv,
            2500,
            make_small_algorithm(PPO, gamma=0, rollout_steps=128),
            eval_episodes=10,
        ).score
        > 3.5
    )


def test_gsde_holds_noise_and_rejects_clipping():
    env = BaseTestEnv()
    train_quietly(env, 24, make_small_algorithm(PPO, gsde=True, gsde_period=8, gsde_log_std=-3))
    assert (np.flatnonzero(np.diff(np.ravel(env.received_actions))) + 1).tolist() == [8, 16]
    with pytest.raises(tandem.SettingError, match="Omit gsde_clip"):
        PPO(gsde=True, gsde_clip=1)


def test_large_observations_do_not_saturate_first_rollout():
    class OffsetEnv(EchoEnv):
        def sample_observation(self):
            return super().sample_observation() + 300

    env = OffsetEnv()
    train_quietly(
        env, 50, make_small_algorithm(PPO, gsde=True, gsde_features="state", gsde_period=1)
    )
    assert np.mean(np.abs(env.received_actions) == 2) < 0.5


def test_bounds_penalty_keeps_mean_within_bounds():
    class ActionRewardEnv(BaseTestEnv):
        def compute_reward(self, action):
            return float(action[0])

    def learn_mean(penalty):
        algorithm = make_small_algorithm(
            A2C, envs=4, gamma=0, learning_rate=0.03, bounds_penalty=penalty
        )
        return train_quietly(ActionRewardEnv, 2000, algorithm, eval_every=0).policy.act_on_rows(
            np.zeros((1, 3), "f")
        )

    penalised, unpenalised = learn_mean(10).item(), learn_mean(0).item()
    assert 0.5 < penalised < 1.5 < unpenalised


def test_value_loss_ignores_padding():
    batch = RolloutBatch(None, None, None, None, np.array([1.0, 3.0, 100.0]))
    assert compute_value_loss(lambda _: np.zeros(3), batch, np.array([True, True, False])) == 5


def test_old_log_probs_come_from_behaviour_policy():
    algorithm = make_small_algorithm(PPO, envs=1, orthogonal=False, log_std=-3)
    with open_trainer(55, algorithm, CountingEnv) as trainer:
        behaviour_policy = trainer.get_policy()
        trainer.collector.collect_steps()
        batch, _ = trainer.estimate_advantages()
    distribution = behaviour_policy.actor.get_distribution(
        behaviour_policy.normaliser(batch.observation)
    )
    assert batch.log_prob == pytest.approx(distribution.log_prob(batch.action)[:, 0], abs=1e-3)


def test_gsde_scale_sends_no_gradient_to_actor():
    actor = train_quietly(
        EchoEnv, 8, make_small_algorithm(PPO, gsde=True), eval_every=0
    ).policy.actor
    observations = jax.numpy.ones((2, 3))
    gradient = jax.grad(lambda actor: actor.get_distribution(observations).entropy().sum())(actor)
    assert gradient.gsde.log_std.any()
    assert not any(part.any() for part in jax.tree.leaves(gradient.network))
