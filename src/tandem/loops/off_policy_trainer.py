"""The off-policy loop: collect into a buffer, sample minibatches, and update in rounds."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax

from tandem.agent import ObservationNormaliser
from tandem.errors import DataError, SettingError
from tandem.loops.collector import RolloutCollector
from tandem.loops.components import RandomStreams, build_replay, merge_states
from tandem.loops.demonstrations import Demonstrations, DemonstrationSampler
from tandem.loops.exploration import Exploration
from tandem.loops.interfaces import Stateful, TrainingContext
from tandem.loops.learner import Halves, Learner, Metrics, UpdateFunction
from tandem.loops.off_policy import OffPolicy
from tandem.loops.statistics import RunningStatistics
from tandem.ops.arrays import Array, get_namespace
from tandem.policy import Policy
from tandem.replay.buffer import Batch, ReplayBuffer
from tandem.replay.samplers import Selection
from tandem.storage import Payload

type ExplorationFactory = Callable[[Learner[Halves], ReplayBuffer, RunningStatistics], Exploration]


class ReplayInputs(NamedTuple):
    """The inputs of one round. `batches` and `noise` have a leading axis of updates."""

    batches: Batch
    noise: Array
    normaliser: ObservationNormaliser
    learning_rate: Array

    def run_updates[State](
        self, update_fn: UpdateFunction[State], state: State, frozen_state: object
    ) -> tuple[State, Metrics]:
        def apply_update(state: State, inputs: tuple[Batch, Array]) -> tuple[State, Metrics]:
            batch, noise = inputs
            batch = batch._replace(
                observation=self.normaliser(batch.observation),
                next_observation=self.normaliser(batch.next_observation),
            )
            return update_fn(state, frozen_state, batch, noise, self.learning_rate)

        return jax.lax.scan(apply_update, state, (self.batches, self.noise))


class OffPolicyTrainer:
    """Collects with the actor from before the running round, so it never waits for that round.

    Args:
        algorithm: The resolved settings, with the updates.
        context: The environment, the seed and the demonstrations.
        exploration: The strategy, or a function that builds it from the other components.
        chunk_size: The number of actions that the policy chooses together.
        clone_updates: Actor updates on the demonstrations alone, before the first step.
        actor_n_step: The length of the actor's transitions, if it is not `algorithm.n_step`.
    """

    def __init__(
        self,
        algorithm: OffPolicy,
        context: TrainingContext,
        *,
        exploration: Exploration | ExplorationFactory | None = None,
        chunk_size: int = 1,
        clone_updates: int = 0,
        actor_n_step: int | None = None,
    ):
        self._algorithm, self._actor_n_step = algorithm, actor_n_step
        self._chunk_size, self._action_size = chunk_size, chunk_size * context.spaces.actions.size
        self._actor_updates = math.ceil(algorithm.updates_per_round / algorithm.actor_every)
        self._critic_updates = self._actor_updates * algorithm.actor_every
        self._clone_updates = math.ceil(clone_updates / self._actor_updates) * self._critic_updates

        self._streams = streams = RandomStreams(context.seed)
        self.buffer, self.sampler = build_replay(
            algorithm, context, self._critic_updates, chunk_size
        )
        self.statistics = RunningStatistics(algorithm, context.spaces, self.buffer)
        self._demos = self._load_demonstrations(context)
        self.learner = Learner(algorithm, context, algorithm.init, streams.weights)
        if callable(exploration):
            exploration = exploration(self.learner, self.buffer, self.statistics)
        self.exploration = exploration or Exploration()
        parts = self.buffer, self.statistics, self.learner, self.exploration, streams
        self.collector = RolloutCollector(
            context, int(algorithm.envs), *parts, int(algorithm.warmup_steps)
        )
        self._components: list[Stateful] = [*parts[1:], self.sampler, self.collector]

    @property
    def steps(self) -> int:
        return self.buffer.count

    @property
    def pretraining_progress(self) -> tuple[int, int]:
        completed, delay = (
            min(self.learner.update_count, self._clone_updates),
            self._algorithm.actor_every,
        )
        return completed // delay, self._clone_updates // delay

    def advance(self) -> None:
        if self.learner.update_count < self._clone_updates:
            return self.start_round()
        ratio, warmup_steps = self._algorithm.updates_per_step, int(self._algorithm.warmup_steps)
        self.collector.collect_steps(math.ceil(self._critic_updates / ratio))
        due_updates = self._clone_updates + (self.steps - warmup_steps) * ratio
        while due_updates >= self.learner.update_count + self._critic_updates:
            self.start_round()

    def start_round(self) -> None:
        """Sample one round's minibatches, and dispatch its updates."""
        self.statistics.add_new_rows()
        with self.learner.configure_jax():
            inputs = self.sample_inputs()
        # The previous round is read only after this one is queued, so the learner never idles.
        previous_state, previous_metrics = self.learner.state, self.learner.metrics
        errors = self.learner.start_actor_critic_round(inputs, self._critic_updates)
        self.collector.sync_agent(previous_state, previous_metrics)
        self.sampler.record_errors(errors)

    def sample_inputs(self) -> Halves[ReplayInputs, ReplayInputs]:
        """Return the inputs of one round. The actor reuses the critics' first minibatches."""
        algorithm, rng = self._algorithm, self._streams.sampling
        selections = self.sampler.sample(rng, (self._critic_updates, int(algorithm.batch_size)))
        critic_batches = actor_batches = self.load_batches(selections, algorithm.n_step)
        if self._actor_n_step:
            actor_batches = self.load_batches(selections, self._actor_n_step)
        actor_batches = Batch(*(column[: self._actor_updates] for column in actor_batches))

        def build_inputs(batches: Batch, axes: tuple[int, ...], rate: Array) -> ReplayInputs:
            shape = *batches.reward.shape, *axes, self._action_size
            noise = rng.standard_normal(shape, batches.action.dtype)
            return ReplayInputs(batches, noise, self.statistics.normaliser, rate)

        rates = self.learner.compute_learning_rates(self.steps)
        batches = critic_batches, actor_batches
        return Halves(*map(build_inputs, batches, algorithm.noise_axes, rates, strict=True))

    def get_identity(self) -> dict[str, object]:
        return {"demos": self._demos and f"data with the checksum {self._demos.checksum:08x}"}

    def get_policy(self) -> Policy:
        return self.collector.get_policy()

    def get_metrics(self) -> dict[str, float]:
        return (
            self.collector.get_metrics()
            | self.learner.get_metrics()
            | self.exploration.get_metrics()
        )

    def get_state(self) -> Payload:
        return merge_states(self._components)

    def set_state(self, saved: Payload) -> None:
        for component in self._components:
            component.set_state(saved)

    def close(self) -> None:
        self.learner.close()

    def load_batches(self, selections: list[Selection], n_step: int) -> Batch:
        """Return the `selections` as `n_step` transitions. With chunks, `n_step` counts chunks."""
        parts = []
        for buffer, indices, weights in selections:
            batch = self.statistics.get_scaled_batch(buffer, indices, n_step * self._chunk_size)
            weight = batch.weight if weights is None else batch.weight * weights
            parts.append(
                batch._replace(action=batch.action[..., : self._action_size], weight=weight)
            )
        if len(parts) == 1:
            return parts[0]
        columns = zip(*parts, strict=True)
        return Batch(*(get_namespace(c[0]).concatenate(c, axis=1) for c in columns))

    def _load_demonstrations(self, context: TrainingContext) -> Demonstrations | None:
        if not context.demos:
            if self._clone_updates:
                raise SettingError("clone_updates does nothing without demos. Omit it.")
            return None
        history, spaces = self._algorithm.history, context.spaces
        demos = Demonstrations(
            context.demos, spaces, context.env_factory, history, self._chunk_size
        )
        if not (demos.has_rewards or self._clone_updates):
            raise DataError(
                f"{context.demos} has no rewards, and can only be cloned. "
                "Use qsm with clone_updates."
            )
        observations, rewards = demos.buffer.get_statistics_inputs(0)
        self.statistics.add_rows(observations, rewards if demos.has_rewards else rewards[:0])
        if self._clone_updates:
            self.statistics.freeze_normaliser()
        self.sampler = DemonstrationSampler(self.sampler, self.buffer, demos)
        return demos
