"""PPO in Rejax."""

import time


def measure_ppo_throughput(
    settings: dict, seed_count: int, steps: int, repeat_count: int
) -> list[int]:
    """Return steps per second on CartPole-v1 over all seeds. `settings` are `tandem.PPO`'s."""
    import jax
    from rejax import PPO

    algorithm = PPO.create(
        env="CartPole-v1",
        agent_kwargs={"activation": settings["activation"], "hidden_layer_sizes": (64, 64)},
        num_envs=settings["envs"],
        num_steps=settings["rollout_steps"] // settings["envs"],
        num_minibatches=settings["rollout_steps"] // settings["batch_size"],
        num_epochs=settings["passes"],
        total_timesteps=steps,
        eval_freq=steps,
        normalize_observations=True,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: 0)
    keys = jax.random.split(jax.random.PRNGKey(0), seed_count)
    train = jax.jit(algorithm.train if seed_count == 1 else jax.vmap(algorithm.train))
    rates = []
    for _ in range(repeat_count + 1):
        start_time = time.perf_counter()
        jax.block_until_ready(train(keys[0] if seed_count == 1 else keys))
        rates.append(round(seed_count * steps / (time.perf_counter() - start_time)))
    return rates[1:]  # The first call compiles.
