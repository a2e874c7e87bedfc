"""Tasks with known answers. Each adds one thing, so the first failure locates the defect."""

from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from support import (
    EACH_OFF_POLICY,
    get_stored_transitions,
    make_small_algorithm,
    open_trainer,
    parametrize_first_fast,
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

RAW_REWARDS = {"normalise_observations": False, "normalise_rewards": "off", "reward_scale": 1}
RAW_VALUES = RAW_REWARDS | {
    "gamma": 0.9,
    "updates_per_step": 4,
    "tau": 0.1,
    "learning_rate": 0.02,
    "schedule": "linear",
    "final_rate_fraction": 0,
}


def learn_values(algorithm_class, env, observations=((0, 0, 0),), **settings):
    if algorithm_class is tandem.SAC:
        settings |= {"temperature": 0, "learn_temperature": False}
    if algorithm_class is tandem.TD3:
        settings |= {"tau": 0.4}  # Its target networks update at every fourth update.
    with open_trainer(
        800, make_small_algorithm(algorithm_class, **RAW_VALUES | settings), env
    ) as trainer:
        rows = np.float32(observations)
        critics = trainer.learner.state.critics.critics
        return np.asarray(critics(rows, trainer.get_policy().act_on_rows(rows)).mean(0)).tolist()


@pytest.mark.slow
def test_critic_learns_constant_reward(algorithm_class):
    assert learn_values(algorithm_class, partial(BaseTestEnv, 1, True)) == pytest.approx(
        [1], abs=0.02
    )


def test_categorical_critic_learns_values():
    bins = {"value_bins": 51, "normalise_rewards": "bound", "weight_decay": 0.01}
    actual = learn_values(
        tandem.SAC, partial(DelayedRewardEnv, 3, True), [[0, 0, 0], [0, 0, 2]], **bins
    )
    assert actual == pytest.approx([0.81, 1], abs=0.05)


def test_critic_learns_observation_dependent_reward(algorithm_class):
    actual = learn_values(
        algorithm_class, partial(ObservationRewardEnv, 1, True), [[0.5, 0, 0], [-0.5, 0, 0]]
    )
    assert actual == pytest.approx([0.5, -0.5], abs=0.05)


@pytest.mark.parametrize("n_step", [1, 2, 5])
def test_critic_learns_delayed_reward(n_step, algorithm_class):
    actual = learn_values(
        algorithm_class,
        partial(DelayedRewardEnv, 3, True),
        [[0, 0, 0], [0, 0, 1], [0, 0, 2]],
        n_step=n_step,
    )
    assert actual == pytest.approx([0.81, 0.9, 1], abs=0.03)


def test_values_bootstrap_through_truncation_but_not_termination(algorithm_class):
    assert learn_values(algorithm_class, BaseTestEnv) == pytest.approx([10], abs=0.1)
    assert learn_values(algorithm_class, partial(BaseTestEnv, 5, True))[0] < 4.1
    assert learn_values(
        algorithm_class, partial(BaseTestEnv, 5, True), ignore_terminations=True
    ) == pytest.approx([10], abs=0.1)


@pytest.mark.parametrize(
    ("mode", "low", "high", "expected"),
    [
        ("scale", 100, 700, [0.4, 2.8]),
        ("standardise", 100, 700, [-2, 2]),
        ("standardise", 3, 3, [6, 6]),
        ("scale", 0, 0, [0, 0]),
    ],
)
def test_reward_normalisation(mode, low, high, expected):
    class AlternatingEnv(CountingEnv):
        def sample_observation(self):
            return np.float32([0, 0, self.episode % 2])

        def compute_reward(self, action):
            return high if self.episode % 2 else low

    env, observations = partial(AlternatingEnv, 1, True), [[0, 0, 0], [0, 0, 1]]
    actual = learn_values(tandem.SAC, env, observations, normalise_rewards=mode, reward_scale=2)
    assert actual == pytest.approx(expected, abs=0.08)


@EACH_OFF_POLICY
def test_policy_finds_optimum_within_asymmetric_bounds(algorithm_class):
    half_range, optimum = np.array([1, 0.05, 5]), np.array([0.5, 0.02, 17])

    class TargetActionEnv(BaseTestEnv):
        action_space = Box(np.float32([-1, 0, 10]), np.float32([1, 0.1, 20]))

        def compute_reward(self, action):
            return -np.linalg.norm((action - optimum) / half_range)

    policy = train_quietly(
        partial(TargetActionEnv, 1, True), 9_000, algorithm_class(), eval_every=0
    ).policy
    assert (abs(policy(np.zeros(3)) - optimum) / half_range < 0.15).all()


@pytest.mark.parametrize("unit", [1e-4, 1e4])
@EACH_OFF_POLICY
def test_defaults_learn_identity_in_any_units(unit, algorithm_class):
    class ScaledEnv(EchoEnv):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return (observation + 3) * unit, reward * unit, *rest

        def reset(self, **arguments):
            return (super().reset(**arguments)[0] + 3) * unit, {}

    run = train_quietly(ScaledEnv, 4_000, algorithm_class(), eval_episodes=20)
    assert run.score / unit / 5 > -0.15  # A zero action gives -0.5 a step.


class DiscreteIdentityEnv(BaseTestEnv):
    """Rewards the action 1 if it equals the observation, and the action -1 slightly."""

    observation_space = action_space = Discrete(3, start=-1)

    def sample_observation(self):
        return self.np_random.integers(-1, 2)

    def compute_reward(self, action):
        return (action == self.observation == 1) + 0.3 * (action == -1)


@pytest.mark.slow
def test_discrete_actions_with_start_offset():
    env = DiscreteIdentityEnv()
    policy = train_quietly(env, 1500, tandem.SAC(warmup_steps=200)).policy
    assert (
        set(map(int, env.received_actions[:200]))
        == set(map(int, env.received_actions))
        == {-1, 0, 1}
    )
    assert policy([-1, 0, 1]).tolist() == [-1, -1, 1]


@pytest.mark.parametrize("warmup_steps", [100, 1000])
def test_discrete_exploration_noise_is_held_for_half_the_period(warmup_steps):
    env = BaseTestEnv()
    env.action_space = Discrete(20)
    settings = {"warmup_steps": warmup_steps, "learning_rate": 0, "discrete_period": 5}
    policy = train_quietly(env, 300, make_small_algorithm(**settings), eval_every=0).policy
    changes = (np.diff(np.reshape(env.received_actions[100:300], (-1, 10))) != 0).mean(0)
    assert changes[:4].max() == 0
    assert changes[4:].min() > 0.6
    assert len({int(policy(np.zeros(3), sample=True)) for _ in range(5)}) > 1


class RecallEnv(EchoEnv):
    """Rewards the action that equals the observation from two steps before."""

    def sample_observation(self):
        self.past_observations = [
            *(self.past_observations if self.t else []),
            super().sample_observation(),
        ]
        return self.past_observations[-1]

    def compute_reward(self, action):
        return -abs(float(action[0] - self.past_observations[max(0, self.t - 2)][0]))


@parametrize_first_fast(
    "algorithm_class,encoder", (tandem.SAC, "stack"), (tandem.TD3, "gru"), (tandem.DDPG, "stack")
)
def test_history_recalls_past_observation(algorithm_class, encoder):
    algorithm = algorithm_class(history=3, history_encoder=encoder, gamma=0, batch_size=32)
    run = train_quietly(partial(RecallEnv, 20), 3000, algorithm, eval_episodes=5, eval_every=3000)
    assert run.score / 20 > -0.2  # Without memory, -0.5 is the best.


@EACH_OFF_POLICY
def test_policy_learns_from_images(algorithm_class):
    algorithm = make_small_algorithm(
        algorithm_class, gamma=0, warmup_steps=100, actor_every=1, actor_rate_factor=1
    )
    assert (
        train_quietly(BarImageEnv, 1000, algorithm, eval_episodes=10).score / 5 > 0.4
    )  # A blind policy gets 0.


@EACH_OFF_POLICY
def test_critics_receive_privileged_observations(algorithm_class):
    class PrivilegedEnv(EchoEnv):
        observation_space = Dict(answer=Box(-1, 1, (1,)), clue=Box(-1, 1, (1,)))

        def sample_observation(self):
            answer, clue = self.np_random.uniform(-1, 1, (2, 1)).astype(np.float32)
            return {"answer": answer, "clue": clue}

        def compute_reward(self, action):
            return float(self.observation["answer"][0])

    algorithm = make_small_algorithm(
        algorithm_class, critic_only=["answer"], gamma=0, **RAW_REWARDS
    )
    with open_trainer(800, algorithm, PrivilegedEnv) as trainer:
        critics, policy = trainer.learner.state.critics.critics, trainer.get_policy()
    actual = critics(np.float32([[0, 0.5], [0, -0.5]]), np.zeros((2, 1), np.float32)).mean(0)
    assert actual.tolist() == pytest.approx([0.5, -0.5], abs=0.1)
    assert policy({"clue": [0.2]}) == policy({"clue": [0.2], "answer": [np.nan]})


@EACH_OFF_POLICY
@pytest.mark.slow
def test_importance_weights_correct_priority_bias(algorithm_class):
    class RareRewardEnv(BaseTestEnv):
        def compute_reward(self, action):
            return 10.0 * (self.episode % 10 == 0)

    def learn_value(correction):
        settings = {"prioritised": True, "priority_exponent": 1, "priority_correction": correction}
        algorithm = make_small_algorithm(
            algorithm_class, gamma=0, batch_size=64, **settings, **RAW_REWARDS
        )
        with open_trainer(
            600, algorithm, partial(RareRewardEnv, 1, True), horizon=10**9
        ) as trainer:
            rows = get_stored_transitions(trainer)
            return trainer.learner.state.critics.critics(0 * rows.observation, rows.action).mean()

    assert learn_value(1) == pytest.approx(1, abs=0.4)
    assert learn_value(0) > 2


@pytest.mark.parametrize("algorithm_class", [tandem.SAC, tandem.TD3])
@pytest.mark.slow
def test_smoothness_penalty_reduces_chatter(algorithm_class):
    class SignFlipEnv(BaseTestEnv):
        def sample_observation(self):
            return np.full(3, (-1) ** self.t, np.float32)

        def compute_reward(self, action):
            return float(action[0] * self.observation[0])

    def measure_action_change(smoothness):
        algorithm = make_small_algorithm(
            algorithm_class, smoothness=smoothness, gamma=0.5, actor_every=1
        )
        policy = train_quietly(partial(SignFlipEnv, 20), 800, algorithm, eval_every=0).policy
        return (policy(np.ones(3)) - policy(-np.ones(3))).item()

    assert measure_action_change(1) < 0.5 < 1.5 < measure_action_change(0)
