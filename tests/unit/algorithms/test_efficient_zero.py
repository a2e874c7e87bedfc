"""EfficientZero's model, targets and trainer."""

import json
import tomllib
from dataclasses import replace
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import tomli_w
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from support import (
    make_small_algorithm,
    open_trainer,
    parametrize_first_fast,
    read_checkpoint_bytes,
    train_quietly,
)
from support.envs import BarImageEnv, BaseTestEnv, DelayedRewardEnv, EchoEnv, make_env_class

import tandem
from tandem import EfficientZero
from tandem.algorithms.efficient_zero.losses import (
    compute_model_losses,
    compute_total_loss,
    unroll_latents,
)
from tandem.algorithms.efficient_zero.updates import compute_targets
from tandem.cli.main import main
from tandem.envs.factory import EnvFactory
from tandem.loops.builder import NetworkBuilder
from tandem.nn.layers import Lambda

FAST_LEARNING = {"gamma": 0.9, "updates_per_step": 2, "learning_rate": 0.01, "target_every": 1}
FAST_LEARNING |= {"schedule": "linear", "final_rate_fraction": 0, "normalise_observations": False}
PIXELS = Box(0, 255, (96, 96, 3), np.uint8)


def make_small_zero(**changes):
    return make_small_algorithm(EfficientZero, **changes)


def build_test_planner(algorithm, env):
    with EnvFactory(env) as env_factory:
        spaces = algorithm.build_spaces(
            env_factory.primary_env.observation_space, env_factory.primary_env.action_space
        )
        algorithm = algorithm.resolve_settings(env_factory, spaces)
        builder = NetworkBuilder(algorithm, spaces, tandem.Networks(), np.random.default_rng(0))
        return algorithm.actor(builder)


def perturb_weights(model):
    """Without the zeros that some layers start with."""
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: x + rng.normal(0, 0.3, x.shape).astype(x.dtype), model)


def get_first_batch(trainer, starts):
    batches = trainer.build_inputs(np.broadcast_to(starts, (8, len(starts)))).batches
    return jax.tree.map(lambda column: column[0], batches)


def learn_values(env, observations, **settings):
    """In the environment's rewards, if the largest is 1."""
    with open_trainer(1200, make_small_zero(**FAST_LEARNING | settings), env) as trainer:
        model = trainer.get_policy().actor.model
    return (model.predict_value(model.encode_observations(np.float32(observations))) / 2).tolist()


@parametrize_first_fast(
    "settings",
    {},
    {"value_target": "td"},
    {"imagined_steps": 0, "value_prefix": True},
    {"representation": "symlog", "value_bins": 51, "value_heads": 2, "value_target": "mixed"},
)
@pytest.mark.slow
def test_values_are_discounted_and_bootstrap_only_through_truncation(settings):
    actual = learn_values(
        partial(DelayedRewardEnv, 3, True), [[0, 0, 0], [0, 0, 1], [0, 0, 2]], **settings
    )
    assert actual == pytest.approx([0.81, 0.9, 1], abs=0.05)
    assert learn_values(BaseTestEnv, [[0, 0, 0]], **settings) == pytest.approx([10], abs=0.5)
    assert learn_values(partial(BaseTestEnv, 5, True), [[0, 0, 0]], **settings)[0] < 4.1


@parametrize_first_fast("unit,changes", (1e4, {}), (1e-4, {"distribution": "truncated"}))
def test_learns_identity_for_any_reward_scale(unit, changes):
    class ScaledRewardEnv(EchoEnv):
        def compute_reward(self, action):
            return unit * super().compute_reward(action)

    # The observations are unpredictable, and deeper search has no benefit.
    algorithm = make_small_zero(
        **FAST_LEARNING | changes, consistency_weight=0, simulations=8, candidates=8
    )
    policy = train_quietly(partial(ScaledRewardEnv, 1, True), 1500, algorithm, eval_every=0).policy
    for item in policy, policy.without_search():
        assert tandem.evaluate(item, EchoEnv, 20).mean / 5 > -0.25  # A zero action gives -0.5.


class CliffEnv(BaseTestEnv):
    """Rewards 1 for each step, or 2 for an action that ends the episode."""

    action_space = Discrete(2, start=5)

    def step(self, action):
        observation, _, _, truncated, info = super().step(action)
        return observation, action - 4.0, action == 6, truncated, info


@pytest.mark.slow
def test_search_accounts_for_termination():
    policy = train_quietly(CliffEnv, 400, make_small_zero(**FAST_LEARNING), eval_every=0).policy
    assert policy(np.zeros(3)) == policy.without_search()(np.zeros(3)) == 5
    assert policy(np.zeros(3), mask=[0, 1]) == policy.without_search()(np.zeros(3), [0, 1]) == 6
    assert policy.without_search().score(np.zeros(3), 5).log_prob > np.log(0.9)
    with pytest.raises(tandem.SettingError, match="without_search"):
        policy.score(np.zeros(3), 5)


@pytest.mark.slow
def test_policy_learns_from_images():
    algorithm = make_small_zero(**FAST_LEARNING | {"gamma": 0, "learning_rate": 0.003})
    assert (
        train_quietly(BarImageEnv, 700, algorithm, eval_episodes=10).score / 5 > 0.4
    )  # A blind policy gets 0.


def test_saved_policy_acts_with_search_or_head(capsys):
    run = train_quietly(
        "Pendulum-v1", 100, make_small_zero(**FAST_LEARNING), out="run", eval_every=0
    )
    loaded, observations = tandem.load("run"), [0.6, 0.8, 0.0]
    assert (
        loaded(observations)
        == loaded(observations)
        == run.policy(observations)
        != loaded(observations, sample=True)
    )
    loaded.without_search().save("head.safetensors")
    head = tandem.load("head.safetensors")
    assert (
        head(observations) == loaded.without_search()(observations)
        and head.noise_scale(observations) > 0
    )
    main(["eval", "run", "--no-search", "--episodes=1", "--json"])
    assert (
        json.loads(capsys.readouterr().out)["mean"] == tandem.evaluate(head, "Pendulum-v1", 1).mean
    )


@pytest.mark.parametrize(("terminates", "after"), [(True, 0), (False, 8)])
def test_mixed_target_uses_td_early_and_for_recent_steps(terminates, after):
    """Episodes have 5 steps with a scaled reward of 2 each, and the target network predicts 8."""
    settings = {"value_target": "mixed", "imagined_steps": 0, "td_updates": 1, "td_steps": 10}
    algorithm = make_small_zero(
        gamma=0.5, n_step=2, representation="symlog", value_bins=51, **settings
    )
    with open_trainer(30, algorithm, partial(BaseTestEnv, 5, terminates), horizon=99) as trainer:
        trainer.statistics.add_new_rows()
        trainer.exploration.targets.columns["value"][:] = -1
        constant = Lambda(lambda x: jnp.full((len(x), 1), np.log(9)))
        target = replace(trainer.target_network.current, values=(constant,))
        targets = jax.jit(partial(compute_targets, trainer.settings, target))
        early = targets(get_first_batch(trainer, [2, 23]))
        trainer.learner.update_count = 1
        later = targets(get_first_batch(trainer, [2, 23]))
    assert early.value[:, 0].tolist() == pytest.approx([5, 3 + after / 4, 2 + after / 2])
    assert later.value[:, 0].tolist() == [-1, -1, -1]
    assert later.value[:2, 1].tolist() == early.value[:2, 1].tolist()
    assert later.value_mask.T.tolist() == [[True, True, True], [True, True, False]]


@pytest.mark.slow
def test_padding_and_stale_searches_have_no_gradient():
    algorithm = make_small_zero(longest_age=5, barlow_weight=0.1, projection_size=8, value_heads=2)
    with open_trainer(30, algorithm, partial(EchoEnv, 2), horizon=99) as trainer:
        settings, model = trainer.settings, perturb_weights(trainer.target_network.current)
        trainer.learner.update_count, trainer.exploration.targets.columns["update_count"][:6] = (
            9,
            [9, 9, 9, 9, 3, 4],
        )
        batch = get_first_batch(trainer, [0, 1, 3, 4])

    @jax.jit
    def compute_gradient(batch):
        inputs = batch.steps, compute_targets(settings, model, batch), batch.weight, batch.noise
        return jax.tree.leaves(
            jax.grad(lambda model: compute_total_loss(settings, model, *inputs)[0])(model)
        )

    def corrupt_rows(column, mask):
        return np.where(mask.reshape(mask.shape + (1,) * (column.ndim - 2)), column, 0.5)

    steps, search_targets, expected = batch.steps, batch.search_targets, compute_gradient(batch)
    assert batch.is_fresh[:2, 3].tolist() == [False, True]
    steps = steps._replace(
        **{
            name: corrupt_rows(getattr(steps, name), steps.valid_mask)
            for name in ("action", "reward")
        }
    )
    search_targets = search_targets._replace(
        actions=corrupt_rows(search_targets.actions, steps.valid_mask[:3] & batch.is_fresh)
    )
    actual = compute_gradient(batch._replace(steps=steps, search_targets=search_targets))
    assert all(item.any() for item in expected)
    assert all(np.allclose(*pair, atol=1e-6) for pair in zip(actual, expected, strict=True))


def test_value_prefix_yields_each_reward_across_reset():
    model = perturb_weights(build_test_planner(make_small_zero(value_prefix=True), EchoEnv).model)

    @jax.jit
    def compute_prefixes(latent, actions):
        state, rewards, latents = model.init_state(latent), [], []
        for action in actions:
            reward, _, state = model.step(state, action)
            rewards, latents = [*rewards, reward], [*latents, state.latent]
        halves = jnp.stack(latents).reshape(2, 2, *latent.shape)
        prefixes = [
            model.output_spec.reward.decode(model.predict_rewards(half)[..., :-1])
            for half in halves
        ]
        return jnp.stack(rewards).reshape(2, 2, -1).cumsum(1), jnp.stack(prefixes)

    summed, prefixes = compute_prefixes(
        np.ones((1, 8), "f"), np.linspace(-1, 1, 4).reshape(4, 1, 1)
    )
    assert np.asarray(summed) == pytest.approx(np.asarray(prefixes), abs=1e-5)
    assert len(np.unique(prefixes)) == 4


@pytest.mark.slow
def test_learning_rate_target_network_and_final_update_schedules():
    settings = {"final_updates": 80, "rate_warmup": 16, "rate_drop_every": 100, "learning_rate": 1}
    with open_trainer(1, make_small_zero(**settings), EchoEnv, horizon=10**9) as trainer:
        rates = []
        for trainer.learner.update_count in 0, 16, 112:
            rates.append(trainer.compute_learning_rates()[[0, -1]].tolist())
    assert np.array(rates) == pytest.approx(np.array([[1 / 16, 0.5], [1, 1], [1, 0.1]]))

    with open_trainer(40, make_small_zero(), EchoEnv, horizon=99) as trainer:
        models = [trainer.learner.state.model]
        while len(models) < 8:
            trainer.advance()
            if trainer.learner.update_count == 8 * len(models):
                models.append(trainer.learner.state.model)
        assert (
            trainer.target_network.current is models[4]
            and trainer.target_network.pending is models[6]
        )
    with open_trainer(100, make_small_zero(final_updates=80), EchoEnv) as trainer:
        assert trainer.get_metrics()["updates"] == 56 + 80


@pytest.mark.parametrize(
    ("preset", "space", "action", "expected"),
    [
        ("state", Box(-1, 1, (5,)), Box(-1, 1, (2,)), ((128,), 32, 16, 51)),
        ("image", PIXELS, Box(-1, 1, (2,)), ((6, 6, 64), 32, 16, 51)),
        ("atari", PIXELS, Discrete(18), ((6, 6, 64), 16, 8, 601)),
        ("atari", PIXELS, Discrete(6), ((6, 6, 64), 16, 4, 601)),
        ("atari", PIXELS, Discrete(3), ((6, 6, 64), 4, 2, 601)),
    ],
)
def test_presets_have_published_sizes(preset, space, action, expected):
    algorithm = EfficientZero.preset(preset)
    planner = build_test_planner(algorithm, make_env_class(space, action))
    size = getattr(action, "n", 0) + np.prod(space.shape)
    rows = np.zeros((1, size) if preset == "state" else (1, 4, size), "f")
    latent, config = jax.eval_shape(planner.model.encode_observations, rows), planner.search_config
    actual = (
        latent.shape[1:],
        config.simulations,
        config.candidates,
        planner.model.output_spec.value.size,
    )
    assert actual == expected
    if preset == "state":
        policy = planner.without_search().get_distribution(rows)
        assert np.exp(policy.log_std) == pytest.approx(1.413, abs=1e-3) and planner.wide_count == 12


@pytest.mark.slow
def test_state_preset_trains_and_resumes():
    changes = {"batch_size": 4, "warmup_steps": 16, "final_updates": 0, "simulations": 4}
    changes |= {"normalise_rewards": "bound", "reward_limit": 1}
    options = {"algorithm": EfficientZero.preset("state", **changes), "eval_every": 0}
    train_quietly(EchoEnv, 40, out="whole", **options)
    for steps in 28, 40:
        train_quietly(EchoEnv, steps, out="parts", **options)
    assert read_checkpoint_bytes("parts") == read_checkpoint_bytes("whole")


@pytest.mark.parametrize(
    ("env", "changes", "message"),
    [
        (
            EchoEnv,
            {"simulations": 4, "candidates": 8},
            "simulations=4 must be at least candidates=8",
        ),
        (EchoEnv, {"form": "convolutional"}, "needs one uint8 image"),
        (EchoEnv, {"form": "residual", "latent_size": 8}, "latent_size does nothing"),
        (EchoEnv, {"critic_only": ["a"]}, "critic_only does nothing"),
        (EchoEnv, {"augment": True}, "augment does nothing"),
        (EchoEnv, {"normalise_rewards": "scale"}, "Give reward_limit"),
        (CliffEnv, {"distribution": "truncated"}, "distribution does nothing with Discrete"),
        (make_env_class(Box(0, 1, (1,)), MultiDiscrete([2, 2])), {}, "Use one of: reinforce"),
    ],
)
def test_unsupported_configurations_are_rejected(env, changes, message):
    with pytest.raises(tandem.Error, match=message):
        train_quietly(env, algorithm=EfficientZero(**changes))


def test_new_rows_get_search_td_error_as_priority():
    with open_trainer(
        9,
        make_small_zero(prioritised=True, priority_exponent=1),
        partial(DelayedRewardEnv, 5),
        horizon=99,
    ) as trainer:
        trainer.exploration.targets.columns["value"][:9] = [0, 0, 0, 0, 0, 1, 0, 0, 0]
        trainer.add_new_rows()
        priorities = trainer.sampler.get_state().arrays["priorities.0"][:9]
    # The last step of an episode, and the newest, have no search after them.
    assert priorities == pytest.approx([0, 0, 2, 0, 1, 1, 0, 2, 1], abs=0.02)


@pytest.mark.parametrize("preset", EfficientZero.presets)
def test_toml_round_trips_preset(preset):
    settings = EfficientZero.preset(preset)
    assert EfficientZero(**tomllib.loads(tomli_w.dumps(settings.to_dict()))) == settings


def test_value_limit_follows_reward_limit():
    algorithm = make_small_zero(normalise_rewards="off", reward_limit=40, gamma=0.9)
    assert build_test_planner(algorithm, EchoEnv).model.output_spec.value.limit == pytest.approx(
        400
    )


def test_rewards_beyond_support_are_scaled_to_fit():
    class LargeRewardEnv(EchoEnv):
        def compute_reward(self, action):
            return -50.0

    algorithm = make_small_zero(normalise_rewards="off", reward_limit=2)
    with open_trainer(60, algorithm, LargeRewardEnv) as trainer:
        assert trainer.get_metrics()["updates"] > 0
        assert get_first_batch(trainer, [0, 5]).steps.reward == pytest.approx(-2)
        assert trainer.statistics.scale_rewards(np.float32([25])) == pytest.approx([1])


@pytest.mark.slow
def test_custom_networks_train_and_load():
    networks = tandem.Networks(
        encoder=lambda example, key: eqx.nn.Linear(example.size, 6, key=key),
        actor=lambda inputs, outputs, key: eqx.nn.MLP(inputs, outputs, 8, 1, key=key),
        critic_optimiser=optax.adamw(1e-3),
    )
    run, observations = (
        train_quietly(EchoEnv, 80, make_small_zero(), networks=networks, out="run"),
        np.ones(3),
    )
    loaded = tandem.load("run", networks=networks)
    assert loaded(observations) == run.policy(observations)
    assert loaded.without_search()(observations) == run.policy.without_search()(observations)
    with pytest.raises(tandem.SettingError, match="cannot use a custom critic"):
        train_quietly(
            EchoEnv, algorithm=make_small_zero(), networks=tandem.Networks(critic=networks.actor)
        )


def test_consistency_target_receives_no_gradient():
    algorithm = make_small_zero(consistency_weight=1)
    with open_trainer(60, algorithm, EchoEnv) as trainer:
        model, steps = (
            perturb_weights(trainer.get_policy().actor.model),
            get_first_batch(trainer, [0, 5]).steps,
        )
    latents = unroll_latents(model, steps.observation[0], steps.action[:2])[1:]

    def compute_consistency(latents, observations):
        losses = compute_model_losses(
            algorithm, model, latents, steps._replace(observation=observations)
        )
        return losses["consistency_loss"].sum()

    imagined, real = jax.grad(compute_consistency, (0, 1))(latents, steps.observation)
    assert imagined.any() and not real.any()
