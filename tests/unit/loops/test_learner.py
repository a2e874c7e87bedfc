"""Compilation of the updates, and combinations of a trainer's components."""

from dataclasses import dataclass
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box
from support import (
    SMALL_OFF_POLICY,
    make_small_algorithm,
    open_trainer,
    parametrize_first_fast,
    read_checkpoint_bytes,
    train_quietly,
)
from support.envs import EchoEnv

import tandem
from tandem.nn import compiled
from tandem.settings import Count, Positive, setting

SHARED_CHANGES = {"learning_rate": 1e-3, "gamma": 0.9, "reward_scale": 0.5}


@pytest.mark.parametrize(
    ("algorithm_class", "changes"),
    [
        (tandem.SAC, {"tau": 0.02, "pessimism": 0.7, "warmup_steps": 44}),
        (tandem.TD3, {"noise_std": 0.2, "target_noise": 0.1, "saturation_penalty": 0.1}),
        (tandem.QSM, {"guidance": 2, "n_step": 3}),
        (tandem.PPO, {"clip": 0.1, "gae_lambda": 0.9, "bounds_penalty": 2}),
    ],
)
def test_changed_scalars_take_effect_without_recompilation(algorithm_class, changes, monkeypatch):
    monkeypatch.setattr(compiled, "MAX_CACHED_PROGRAMS", 10**6)

    def train_and_act(**settings):
        algorithm = make_small_algorithm(algorithm_class, **settings)
        return train_quietly(EchoEnv, 200, algorithm, eval_every=0).policy(np.ones(3)).item()

    actions, program_count = {train_and_act()}, compiled.count_cached_programs()
    actions |= {train_and_act(**SHARED_CHANGES), train_and_act(**changes)}
    assert len(actions) == 3
    assert compiled.count_cached_programs() == program_count


def test_custom_update_may_use_its_settings_as_python_numbers():
    @dataclass(frozen=True, kw_only=True)
    class Slicing(tandem.DDPG):
        threshold: Count = setting(1, "Selects the reported constant.")

        def update_actor(self, *inputs):
            state, metrics = super().update_actor(*inputs)
            return state, metrics | {"constant": jnp.ones(5)[: self.threshold].sum()}

    with open_trainer(80, Slicing(threshold=2, **SMALL_OFF_POLICY), EchoEnv) as trainer:
        assert trainer.get_metrics()["constant"] == 2


def test_custom_algorithm_may_derive_attributes_from_its_settings():
    @dataclass(frozen=True, kw_only=True)
    class Derived(tandem.DDPG):
        weight: Positive = setting(1.0, "Half of the reported constant.")

        def __post_init__(self):
            super().__post_init__()
            object.__setattr__(self, "doubled_weight", 2 * self.weight)

        def update_actor(self, *inputs):
            state, metrics = super().update_actor(*inputs)
            return state, metrics | {"constant": self.doubled_weight}

    for weight in 1, 3:
        with open_trainer(80, Derived(weight=weight, **SMALL_OFF_POLICY), EchoEnv) as trainer:
            assert trainer.get_metrics()["constant"] == 2 * weight


@parametrize_first_fast(
    "algorithm",
    make_small_algorithm(tandem.TD3, gsde=True, gsde_rollout=32, prioritised=True),
    make_small_algorithm(tandem.QSM, chunk=2, prioritised=True, clone_updates=16, critic_warmup=0),
)
def test_demonstrations_combine_with_other_variants_and_resume_exactly(algorithm):
    tandem.record(train_quietly(EchoEnv, 4, eval_every=0).policy, EchoEnv, "demos", 4, sample=True)
    options = {"algorithm": algorithm, "demos": "demos", "horizon": 200, "eval_every": 0}
    initial = train_quietly(EchoEnv, 4, **options).policy
    final = train_quietly(EchoEnv, 200, out="whole", **options).policy
    for steps in 120, 200:
        train_quietly(EchoEnv, steps, out="parts", **options)
    assert read_checkpoint_bytes("parts") == read_checkpoint_bytes("whole")
    assert final(np.ones(3)) != initial(np.ones(3))
    if isinstance(algorithm, tandem.TD3):
        assert (final.actor.gsde.log_std != initial.actor.gsde.log_std).all()


def test_demonstrations_follow_the_observation_offsets_of_a_checkpoint():
    class PressureEnv(EchoEnv):
        observation_space = Box(0, 1e6, (3,), np.float64)

        def sample_observation(self):
            return super().sample_observation().astype(np.float64) + 1e5

    tandem.record(train_quietly(PressureEnv, 4, eval_every=0).policy, PressureEnv, "demos", 1)
    options = {"horizon": 9, "demos": Path("demos")}
    with open_trainer(0, make_small_algorithm(), PressureEnv, **options) as trainer:
        demos, identity, state = trainer.sampler.demos, trainer.get_identity(), trainer.get_state()
        assert abs(demos.buffer.get_observations(np.arange(5))).max() < 10
        state.metadata["spaces"] = {}  # As format version 1, which had no offsets.
        trainer.set_state(state)
        assert demos.buffer.get_observations(np.arange(5)) == pytest.approx(1e5, abs=1)
        assert trainer.get_identity() == identity
