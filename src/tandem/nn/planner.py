"""An actor that searches in a world model, or uses only the model's policy head."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import register_dataclass

from tandem.errors import SettingError
from tandem.nn.compiled import COMPILER_OPTIONS, bounded_jit, configure_inference
from tandem.nn.encoders import Encoder
from tandem.nn.mlp import static_field
from tandem.nn.world_model import LatentState, Prior, WorldModel
from tandem.ops.arrays import Array, Scalar
from tandem.ops.distributions import Categorical
from tandem.ops.mcts import Node, SearchConfig, run_gumbel_search
from tandem.ops.noise import Noise

MAX_SAMPLE_MAGNITUDE = 0.999
WIDE_STD_FACTOR = 3.0
MIN_LARGE_BATCH_SIZE = 32


class Plan(NamedTuple):
    """The search results for a batch of observations."""

    action: Array
    """Shape (batch, action_dim)."""
    candidates: Array
    """Sampled actions, or every discrete action. Shape (batch, candidates, action_dim)."""
    weights: Array
    """The improved policy. Shape (batch, candidates)."""
    value: Array
    """Shape (batch,)."""


@register_dataclass
@dataclass(frozen=True)
class Planner:
    """An actor whose standard normal noise covers the root's actions, then each iteration's."""

    model: WorldModel
    fixed_noise: Array
    """The noise of a deterministic search, which still has to sample continuous actions."""
    search_config: SearchConfig = static_field()
    wide_count: int = static_field(default=0)
    """The number of exploring candidates that are sampled with a larger standard deviation."""
    mirrored: bool = static_field(default=False)
    """Whether the candidates are antithetic pairs."""
    uses_search: bool = static_field(default=True)
    """Whether actions come from the search rather than the policy head."""

    @property
    def encoder(self) -> Encoder:
        """The model's observation encoder."""
        return self.model.encoder

    @property
    def noise(self) -> Noise:
        """The exploration noise, which replaces `fixed_noise`."""
        return Noise(self.fixed_noise.shape)

    def run_search(self, observations: Array, noise: Array, explores: Array | bool) -> Plan:
        """Search from each of `observations`.

        Args:
            observations: Shape (batch, row_size) or (batch, history, row_size).
            noise: Shape (batch, *fixed_noise.shape).
            explores: Whether to explore. It is traced, so collection and evaluation share a
                compiled program.
        """
        model, config = self.model, self.search_config
        gumbel, node_noise = jnp.zeros((), noise.dtype), None
        state = model.init_state(model.encode_observations(observations))
        if model.is_discrete:
            root = self._build_node(state, observations=observations)
            gumbel = jnp.where(explores, -jnp.log(-jnp.log(_convert_to_uniform(noise[..., 0]))), 0)
        else:
            root_noise = noise[:, : config.candidates]
            root = self._build_node(state, *self._transform_root_noise(root_noise, explores))
            node_noise = noise[:, config.candidates :].reshape(
                len(noise), -1, config.branches, noise.shape[2]
            )
        result = run_gumbel_search(
            root, self._expand_node, config, model.output_spec.gamma, gumbel, node_noise
        )
        action = root.actions[jnp.arange(len(result.best_index)), result.best_index]
        action = action + 0 * result.value[:, None]  # Propagates NaN.
        return Plan(action, root.actions, result.policy, result.value)

    def _transform_root_noise(self, noise: Array, explores: Array | bool) -> tuple[Array, Array]:
        """Return the candidates' noise, and the offsets of their log standard deviations."""
        indices = np.arange(noise.shape[1])[:, None]
        if self.mirrored:
            # The first fixed sample is zero, so its negation would be a duplicate.
            is_negated = (indices % 2 == 1) & (explores | (indices > 1))
            noise = jnp.where(is_negated, -jnp.roll(noise, 1, 1), noise)
        is_wide = explores & (indices[::-1] < self.wide_count)
        return noise, is_wide.astype(noise.dtype) * math.log(WIDE_STD_FACTOR)

    def _expand_node(
        self, state: LatentState, action: Array, noise: Array | None
    ) -> tuple[Array, Array, Node]:
        reward, discount, state = self.model.step(state, action)
        return reward, discount, self._build_node(state, noise)

    def _build_node(
        self,
        state: LatentState,
        noise: Array | None = None,
        log_std_offset: Scalar = 0.0,
        observations: Array | None = None,
    ) -> Node:
        features = self.model.trunk(state.latent)
        value = self.model.predict_value(features)
        policy = self.model.get_distribution(features, observations)
        if isinstance(policy, Categorical):
            logits = policy.logits[:, 0]
            return Node(state, value, logits, jnp.indices(logits.shape, logits.dtype)[1, ..., None])
        assert noise is not None
        proposal = type(policy)(policy.mean[:, None], policy.log_std[:, None] + log_std_offset)
        samples = proposal.sample(noise).clip(-MAX_SAMPLE_MAGNITUDE, MAX_SAMPLE_MAGNITUDE)
        return Node(state, value, jnp.zeros_like(samples[..., 0]), samples)

    def search_on_host(self, observations: Array, noise: Array | None) -> Plan:
        """Run the search on the CPU, and return NumPy arrays. Each batch size compiles once.

        `observations` and `noise` are as in `run_search`. None for `noise` disables exploration.
        """
        explores = noise is not None
        if noise is None:
            noise = np.broadcast_to(self.fixed_noise, (len(observations), *self.noise.shape))
        with configure_inference(observations.dtype):
            plan = run_compiled_search(self._cpu_copy, observations, noise, explores)
            return Plan(*map(np.asarray, plan))

    def __call__(self, observations: Array, noise: Array | None) -> Array:
        if self.uses_search:
            return self.search_on_host(observations, noise).action
        if not isinstance(observations, np.ndarray):
            return self.act_with_head(observations, noise)
        with configure_inference(observations.dtype):
            return np.asarray(self.act_with_head(observations, noise))

    def act_with_head(self, observations: Array, noise: Array | None) -> Array:
        """Return the policy head's actions: greedy, or sampled with the first row of `noise`."""
        features = self._compute_features(observations)
        if noise is None:
            return self.model.get_greedy_action(features, observations)
        policy = self.model.get_distribution(features, observations)
        if isinstance(policy, Categorical):
            return policy.select_action(2 * _convert_to_uniform(noise[:, 0]) - 1)
        return policy.sample(noise[:, 0])

    @cached_property
    def _cpu_copy(self) -> Planner:
        return jax.device_put(self, jax.devices("cpu")[0])

    def _compute_features(self, observations: Array) -> Array:
        return self.model.trunk(self.model.encode_observations(observations))

    def get_distribution(self, observations: Array) -> Prior:
        """Return the policy head's distribution, or raise `SettingError` if searching."""
        if self.uses_search:
            raise SettingError(
                "A policy that searches has no density in closed form. Use policy.without_search()."
            )
        with configure_inference(observations.dtype):
            policy = self.model.get_distribution(self._compute_features(observations), observations)
            return jax.tree.map(np.asarray, policy)

    def without_search(self) -> Self:
        """Return a copy that acts with the policy head."""
        return replace(self, uses_search=False)

    def network(self, features: Array) -> Array:
        """Return the policy head's outputs at the encoder's `features`, for a fingerprint.

        This stands in for the `network` field of the other actors.
        """
        with configure_inference(features.dtype):
            return np.asarray(self.model.policy(self.model.trunk(self.model.embedding(features))))


def _convert_to_uniform(normal: Array) -> Array:
    """Map standard normal samples to the open interval (0, 1)."""
    return (jax.lax.erfc(-normal / 2**0.5) / 2).clip(1e-30, 1 - 1e-7)


# JAX 0.10 compiles a search twice as fast with its legacy emitters, whose programs are slower
# only on large batches.
_LEGACY_EMITTERS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
_search_small_batch = bounded_jit(
    Planner.run_search, compiler_options=COMPILER_OPTIONS | _LEGACY_EMITTERS
)
_search_large_batch = bounded_jit(Planner.run_search, compiler_options=COMPILER_OPTIONS)


def run_compiled_search(
    planner: Planner, observations: Array, noise: Array, explores: bool
) -> Plan:
    """Call `planner.run_search` with the other arguments, as one compiled program."""
    is_small = len(observations) < MIN_LARGE_BATCH_SIZE
    search = _search_small_batch if is_small else _search_large_batch
    return search(planner, observations, noise, explores)
