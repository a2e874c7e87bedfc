"""The entry point `tandem.envs.functional:made`, which is part of the recorded dataset format."""

from tandem.envs.adapters.jax_env import create_gymnax_env as made

__all__ = ["made"]
