"""mctx's Gumbel search beside tandem's, on one untrained default model.

Both need tandem's world model, so this is the only module that uses tandem's internals, and mctx
is installed in tandem's own environment by the `bench` extra.
"""

import time
from collections.abc import Callable

import gymnasium as gym
import numpy as np

from benchmarks.libraries import QUIET
from benchmarks.tasks.synthetic import RandomVectorEnv

OBSERVATION_SIZE = 8
REPEAT_COUNT = 5
SECONDS_PER_REPEAT = 0.5


def _measure_call_rate(function: Callable[[], object]) -> float:
    start_time, call_count = time.perf_counter(), 0
    while time.perf_counter() - start_time < SECONDS_PER_REPEAT:
        function()
        call_count += 1
    return call_count / (time.perf_counter() - start_time)


def measure_search_throughput(
    action_count: int, simulation_count: int, root_count: int
) -> dict[str, list[float]]:
    """Return each library's searches per second, in interleaved repeats."""
    import jax
    import jax.numpy as jnp
    import mctx

    import tandem
    from tandem.nn.planner import run_compiled_search

    def make_env() -> gym.Env:
        env = RandomVectorEnv(OBSERVATION_SIZE)
        return gym.wrappers.TransformAction(env, np.atleast_1d, gym.spaces.Discrete(action_count))

    def predict_prior_and_value(model, state) -> dict[str, jax.Array]:
        logits = model.get_distribution(state.latent).logits[:, 0]
        return {"prior_logits": logits, "value": model.predict_value(state.latent)}

    def step_model(model, _, action, state) -> tuple:
        reward, discount, state = model.step(state, action[:, None])
        predictions = predict_prior_and_value(model, state)
        return mctx.RecurrentFnOutput(reward=reward, discount=discount, **predictions), state

    @jax.jit
    def search_with_mctx(planner, observations, key) -> tuple[jax.Array, jax.Array]:
        model, config = planner.model, planner.search_config
        state = model.init_state(model.encode_observations(observations))
        root = mctx.RootFnOutput(embedding=state, **predict_prior_and_value(model, state))
        result = mctx.gumbel_muzero_policy(
            model,
            key,
            root,
            step_model,
            config.simulations,
            max_num_considered_actions=config.candidates,
        )
        return result.action, result.action_weights

    def search_with_tandem() -> object:
        noise = rng.standard_normal((root_count, *planner.noise.shape), np.float32)
        return run_compiled_search(planner, observations, noise, True)

    rng, key = np.random.default_rng(0), jax.random.key(0)
    algorithm = tandem.EfficientZero(simulations=simulation_count)
    # Zero-initialised heads would make every search tree identical.
    planner = jax.tree.map(
        lambda weight: jnp.asarray(weight + rng.normal(0, 0.1, weight.shape), weight.dtype),
        tandem.train(algorithm, make_env, 1, **QUIET).policy.actor,
    )
    masks = np.ones((root_count, action_count))
    observations = np.hstack([masks, rng.normal(size=(root_count, OBSERVATION_SIZE))], dtype="f4")
    searches = {
        "tandem": lambda: jax.block_until_ready(search_with_tandem()),
        "mctx": lambda: jax.block_until_ready(search_with_mctx(planner, observations, key)),
    }
    rates = {name: [] for name in searches}
    for _ in range(REPEAT_COUNT + 1):
        for name, search in searches.items():
            rates[name].append(root_count * _measure_call_rate(search))
    return {name: values[1:] for name, values in rates.items()}  # The first repeat compiles.
