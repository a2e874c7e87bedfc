"""The calls that made the stored format-1 runs, sweeps and datasets. Only add to them.

`generate_format1_runs.py` makes these calls with release 0.1.0, and the tests repeat them.
"""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import gymnasium as gym
import numpy as np
from compatibility import format1_envs as envs

import tandem

FORMAT1_DIRECTORY = Path(__file__).parents[1] / "data" / "runs" / "format-1"
RUN_OPTIONS = {"eval_episodes": 1, "eval_max_steps": 8, "report_every": 40, "progress": False}

SMALL_NETWORKS = {"actor_layers": (16,), "critic_layers": (16,), "batch_size": 16}
OFF_POLICY = SMALL_NETWORKS | {"warmup_steps": 40, "replay_size": 500}
ON_POLICY = SMALL_NETWORKS | {"rollout_steps": 56, "envs": 4}
SEARCH = {"simulations": 4, "candidates": 2}
PLAIN_MODEL = OFF_POLICY | SEARCH | {"model_layers": (16,), "latent_size": 8, "unroll": 2}
PLAIN_MODEL |= {"updates_per_round": 8, "value_bins": 21}
PUBLISHED_MODEL = SEARCH | {"batch_size": 4, "unroll": 2, "envs": 1, "warmup_steps": 16}
PUBLISHED_MODEL |= {"final_updates": 0, "rate_warmup": 0, "replay_size": 100}


@dataclass(frozen=True)
class RunCase:
    """The arguments of one `tandem.train` call."""

    algorithm: object
    env: object
    steps: int = 104
    options: dict = field(default_factory=dict)
    is_archived: bool = False
    """Whether the run is stored as a `.tar.xz`, with its large weight arrays made periodic."""

    @property
    def extended_steps(self):
        """A step budget that adds at least one update to the stored run."""
        return self.steps + (72 if self.steps > 50 else 4)

    def train_run(self, output_directory, steps=None, **overrides):
        options = RUN_OPTIONS | self.options | overrides
        steps = steps or self.steps
        return tandem.train(self.algorithm, self.env, steps, out=output_directory, **options)

    def load_policy(self, path):
        return tandem.load(path, networks=self.options.get("networks"))

    def compute_actions(self, policy):
        """Return the deterministic actions of `policy` for a fixed sequence of observations."""
        if callable(self.env):
            env = self.env(**self.options.get("env_kwargs", {}))
        elif ":" in self.env:
            env = getattr(envs, self.env.rpartition(":")[2])()
        else:
            return compute_actions_for_space(policy, SUITE_OBSERVATION_SPACES[self.env])
        actions = []
        policy.reset()
        with closing(env):
            for seed in range(6):
                observation, info = env.reset(seed=seed)
                mask = env.action_masks() if hasattr(env, "action_masks") else None
                actions.append(policy(observation, info.get("action_mask", mask)))
        return np.asarray(actions).tolist()


def compute_actions_for_space(policy, space):
    """Return the actions of `policy` for six seeded random observations in the Box or Dict."""
    rng = np.random.default_rng(0)

    def sample_observation(space):
        if isinstance(space, gym.spaces.Dict):
            return {key: sample_observation(subspace) for key, subspace in space.items()}
        if space.dtype == bool:
            return rng.random(space.shape) < 0.2
        return rng.uniform(space.low, space.high).astype(space.dtype)

    policy.reset()
    return np.asarray([policy(sample_observation(space)) for _ in range(6)]).tolist()


# Inputs for the policies of registered environments, so that acting needs no simulator.
SUITE_OBSERVATION_SPACES = {
    "Pendulum-v1": gym.spaces.Box(-1, 1, (3,)),
    "CartPole-v1": gym.spaces.Box(-0.2, 0.2, (4,)),
    "gymnax/CartPole-v1": gym.spaces.Box(-0.2, 0.2, (4,)),
    "gymnax/Pendulum-v1": gym.spaces.Box(-1, 1, (3,)),
    "MinAtar/Breakout-v1": gym.spaces.Box(0, 1, (10, 10, 4), bool),
    "Atari/Pong-v0": gym.spaces.Box(0, 255, (96, 96, 3), np.uint8),
    "DMC/cartpole-swingup-v0": gym.spaces.Dict(
        position=gym.spaces.Box(-1, 1, (3,), float), velocity=gym.spaces.Box(-1, 1, (2,), float)
    ),
}

RUN_CASES = {
    "sac-images": RunCase(tandem.SAC(**OFF_POLICY, history=2), envs.ImageEnv, is_archived=True),
    "sac-gru": RunCase(
        tandem.SAC(**OFF_POLICY, history=3, history_encoder="gru", gru_size=8), "Pendulum-v1"
    ),
    "sac-discrete": RunCase(tandem.SAC(**OFF_POLICY), "CartPole-v1"),
    "sac-masks": RunCase(tandem.SAC(**OFF_POLICY), envs.InfoMaskEnv),
    "sac-dict": RunCase(
        tandem.SAC(**OFF_POLICY, critic_only=("forces", "body.mass")), envs.DictEnv
    ),
    "sac-prioritised": RunCase(
        tandem.SAC(**OFF_POLICY, prioritised=True, value_bins=11, normalise_rewards="bound"),
        "Pendulum-v1",
        options={"env_kwargs": {"g": 9.0}},
    ),
    "sac-gsde-demos": RunCase(
        tandem.SAC(**OFF_POLICY, gsde=True, gsde_features="network", gsde_layers=(8,)),
        "Pendulum-v1",
        options={"demos": "dataset-pendulum"},
    ),
    "sac-class": RunCase(
        tandem.SAC(**OFF_POLICY),
        envs.RandomObservationEnv,
        options={"env_kwargs": {"target": 0.5, "episode_length": 9}},
    ),
    "sac-function": RunCase(
        tandem.SAC(**OFF_POLICY),
        envs.make_wrapped_env,
        options={"env_kwargs": {"limit": 9, "scale": (0.8, float("inf"))}},
    ),
    "sac-gymnax": RunCase(tandem.SAC(**OFF_POLICY), "gymnax/Pendulum-v1"),
    "sac-dm-control": RunCase(tandem.SAC(**OFF_POLICY), "DMC/cartpole-swingup-v0"),
    "td3-gsde": RunCase(tandem.TD3(**OFF_POLICY, gsde=True, gsde_rollout=48), "Pendulum-v1"),
    "td3-custom-networks": RunCase(
        tandem.TD3(batch_size=16, warmup_steps=40, replay_size=500),
        "Pendulum-v1",
        options={"networks": envs.CUSTOM_NETWORKS},
    ),
    "ddpg-file": RunCase(
        tandem.DDPG(**OFF_POLICY, noise="ou", dtype="float64"),
        f"{envs.__file__}:RandomObservationEnv",
    ),
    "qsm-chunks-demos": RunCase(
        tandem.QSM(**SMALL_NETWORKS, replay_size=500, chunk=4, clone_updates=16, critic_warmup=8),
        "Pendulum-v1",
        options={"demos": "dataset-pendulum"},
    ),
    "qsm-residual": RunCase(
        tandem.QSM(**OFF_POLICY | {"actor_layers": (8, 8, 8)}, residual=True, time_code="fourier"),
        "Pendulum-v1",
    ),
    "ppo-masks": RunCase(tandem.PPO(**ON_POLICY), envs.MethodMaskEnv),
    "ppo-graphs": RunCase(tandem.PPO(**ON_POLICY, graph_layers=1, graph_size=8), envs.GraphEnv),
    "ppo-gymnax": RunCase(tandem.PPO(**ON_POLICY), "gymnax/CartPole-v1"),
    "ppo-minatar": RunCase(tandem.PPO(**ON_POLICY), "MinAtar/Breakout-v1", is_archived=True),
    "a2c-atari": RunCase(
        tandem.A2C(**ON_POLICY | {"envs": 1, "rollout_steps": 4, "batch_size": 4}),
        "Atari/Pong-v0",
        steps=6,
        is_archived=True,
    ),
    "reinforce-gsde": RunCase(
        tandem.Reinforce(**ON_POLICY, gsde=True, critic_tau=0.1), "Pendulum-v1"
    ),
    "efficient-zero-masks": RunCase(
        tandem.EfficientZero(**PLAIN_MODEL, value_prefix=True, value_heads=2, projection_size=8),
        envs.InfoMaskEnv,
        steps=60,
    ),
    "efficient-zero-state": RunCase(
        tandem.EfficientZero.preset("state", **PUBLISHED_MODEL, reward_limit=6),
        envs.RandomObservationEnv,
        steps=20,
        is_archived=True,
    ),
    "efficient-zero-image": RunCase(
        tandem.EfficientZero.preset("image", **PUBLISHED_MODEL, reward_limit=6),
        envs.ImageEnv,
        steps=20,
        is_archived=True,
    ),
    "efficient-zero-atari": RunCase(
        tandem.EfficientZero.preset("atari", **PUBLISHED_MODEL),
        envs.DiscreteImageEnv,
        steps=20,
        is_archived=True,
    ),
}

# The run whose policy recorded each dataset.
DATASET_SOURCES = {
    "dataset-pendulum": "sac-gru",
    "dataset-masks": "sac-masks",
    "dataset-minatar": "ppo-minatar",
    "dataset-gymnax": "ppo-gymnax",
}

SWEEP_OPTIONS = {
    "sweep-seeds": {"seeds": 2},
    "sweep-search": {"trials": 2, "search": {"gamma": (0.9, 0.99), "n_step": [1, 2]}},
}


def run_sweep(name, steps=104, **overrides):
    """Run or resume the sweep `name` in the directory of that name."""
    options = RUN_OPTIONS | SWEEP_OPTIONS[name] | {"jobs": 1} | overrides
    return tandem.sweep(tandem.SAC(**OFF_POLICY), "Pendulum-v1", steps, out=name, **options)
