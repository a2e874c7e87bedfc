"""Noise schedules, and the forward and reverse processes of a DDPM (Ho et al. 2020)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tandem.ops.arrays import Array, clip, get_namespace

NoiseSchedule = Literal["vp", "cosine", "linear"]
Clipping = Literal["estimate", "state"]

MAX_NOISE_MAGNITUDE = 3.0


class NoiseLevels(NamedTuple):
    """Coefficients of shape (steps,), from the least noisy step to the noisiest.

    The posterior q(x[t - 1] | x[t], x[0]) has the mean `clean_weight * x[0] + noisy_weight * x[t]`
    and the variance `variance`.
    """

    beta: np.ndarray
    alpha_bar: np.ndarray
    variance: np.ndarray
    clean_weight: np.ndarray
    noisy_weight: np.ndarray


def compute_noise_levels(schedule: NoiseSchedule, steps: int) -> NoiseLevels:
    """Return the float64 coefficients of `schedule` for a process of `steps` steps."""
    t = np.arange(steps)
    cosine = np.cos(np.pi / 2 * (np.arange(steps + 1) / steps + 0.008) / 1.008) ** 2
    beta = {
        "vp": -np.expm1(-0.1 / steps - 4.95 * (2 * t + 1) / steps**2),
        "cosine": np.minimum(1 - cosine[1:] / cosine[:-1], 0.999),
        "linear": np.linspace(1e-4, 2e-2, steps),
    }[schedule]
    alpha_bar = np.cumprod(1 - beta)
    previous = np.append(1.0, alpha_bar[:-1])
    numerators = beta * (1 - previous), beta * previous**0.5, (1 - previous) * (1 - beta) ** 0.5
    return NoiseLevels(beta, alpha_bar, *(numerator / (1 - alpha_bar) for numerator in numerators))


@dataclass(frozen=True)
class Diffusion:
    """A diffusion process over actions in [-1, 1]."""

    schedule: NoiseSchedule
    steps: int
    clipping: Clipping
    """What each reverse step clips to ±1: the action estimate (DPPO) or the state (QSM paper)."""
    exploration: float
    """Standard deviation of the noise that an exploring chain adds in its last step."""
    clip_actions: bool
    """Whether the chain's result is clipped to ±1."""

    def get_mixing_coefficients(self, t: Array | int, like: Array) -> tuple[Array, Array]:
        """Return the forward process's weights of the action and of the noise.

        Args:
            t: One step index, or indices of shape (batch,).
            like: Determines the results' namespace and dtype. Their shape is (*t.shape, 1).
        """
        alpha_bar = compute_noise_levels(self.schedule, self.steps).alpha_bar[:, None]
        table = get_namespace(like).asarray(np.sqrt([alpha_bar, 1 - alpha_bar]), like.dtype)
        return table[0, t], table[1, t]

    def add_noise(self, actions: Array, t: Array, noise: Array) -> Array:
        """Mix `actions` and `noise`, both (batch, action_dim), at the steps `t`, (batch,)."""
        action_weight, noise_weight = self.get_mixing_coefficients(t, actions)
        return action_weight * actions + noise_weight * noise

    def sample(self, denoise: Callable[[Array, int], Array], noise: Array, explore: bool) -> Array:
        """Run the reverse process, and return actions of shape (batch, action_dim).

        Args:
            denoise: Estimates the clean actions from the noisy actions and the step index.
            noise: Standard normal, of shape (batch, 1 + steps, action_dim): the initial state,
                then the noise of each step.
            explore: Whether to add the exploration noise.
        """
        x = noise[:, 0]
        table = np.stack(compute_noise_levels(self.schedule, self.steps), axis=1).tolist()
        for t in reversed(range(self.steps)):
            beta, _, variance, clean_weight, noisy_weight = table[t]
            clean, step_noise = denoise(x, t), noise[:, self.steps - t]
            if self.clipping == "estimate":
                std = max(variance**0.5, self.exploration * explore)
                x = clean_weight * clip(clean, -1, 1) + noisy_weight * x
                x += std * clip(step_noise, -MAX_NOISE_MAGNITUDE, MAX_NOISE_MAGNITUDE)
            else:
                mean = clean_weight * clean + noisy_weight * x
                x = clip(mean + bool(t) * beta**0.5 * step_noise, -1, 1)
                x += (explore and not t) * self.exploration * step_noise
        return clip(x, -1, 1) if self.clip_actions else x
