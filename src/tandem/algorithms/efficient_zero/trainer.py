"""Collects with search, and reanalyses the next round's batches while the last round runs."""

import math
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from tandem import storage
from tandem.algorithms.efficient_zero.models import build_model, build_output_spec
from tandem.algorithms.efficient_zero.reanalysis import SearchExploration
from tandem.algorithms.efficient_zero.settings import EfficientZeroSettings
from tandem.algorithms.efficient_zero.updates import (
    ImageSlices,
    ModelState,
    UnrollBatch,
    UnrollInputs,
    update_model,
)
from tandem.errors import SettingError
from tandem.loops.builder import NetworkBuilder
from tandem.loops.collector import RolloutCollector
from tandem.loops.components import RandomStreams, build_replay, merge_states
from tandem.loops.interfaces import Stateful, TrainingContext
from tandem.loops.learner import Learner, Update
from tandem.loops.statistics import RunningStatistics
from tandem.nn.world_model import WorldModel
from tandem.ops.augmentation import Augmentation
from tandem.ops.value_codecs import TwoHotCodec
from tandem.policy import Policy
from tandem.replay.buffer import Sequences
from tandem.replay.samplers import PrioritySampler
from tandem.spaces.observations import ImageField

MOMENTUM = 0.9


class TargetNetwork:
    """A copy of the `learner`'s model that lags it by one to two periods."""

    def __init__(self, learner: Learner[ModelState]):
        self._learner = learner
        self.current = self.pending = learner.state.model

    def advance_period(self) -> None:
        """Activate the pending weights, and make the learner's newest ones pending."""
        self.current, self.pending = self.pending, self._learner.state.model

    def sample_heads(self, rng: np.random.Generator) -> WorldModel:
        """Return the current model with at most two of its value heads, chosen by `rng`."""
        heads = rng.permutation(len(self.current.values))[:2]
        return replace(self.current, values=tuple(self.current.values[head] for head in heads))

    def get_state(self) -> storage.Payload:
        tree = {"target_model": self.current, "pending_model": self.pending}
        return storage.Payload({}, storage.flatten_tree(tree))

    def set_state(self, saved: storage.Payload) -> None:
        template = {"target_model": self.current, "pending_model": self.pending}
        with self._learner.configure_jax():
            tree = jax.device_put(
                storage.unflatten_tree(template, saved.arrays), self._learner.device
            )
        self.current, self.pending = tree["target_model"], tree["pending_model"]


def init_model_state(settings: EfficientZeroSettings, builder: NetworkBuilder) -> ModelState:
    """Return a new model and optimiser for `settings`, initialised by `builder`."""
    model = build_model(settings, builder)
    momentum = MOMENTUM if settings.descent == "momentum" else None
    if momentum and builder.networks.critic_optimiser:
        raise SettingError("descent does nothing with a custom optimiser. Set it to adam.")
    optimiser = builder.build_optimiser(
        "critic", model, momentum=momentum, l2_penalty=settings.l2_penalty
    )
    return ModelState(model, optimiser)


class EfficientZeroTrainer:
    """Trains `settings` in `context`. One thread learns, and the caller's thread searches."""

    pretraining_progress = 0, 0

    def __init__(self, settings: EfficientZeroSettings, context: TrainingContext):
        self.settings, self._horizon, spaces = settings, context.horizon, context.spaces
        self._round_shape = int(settings.updates_per_round), int(settings.batch_size)
        slices = spaces.layout.field_slices
        self._images = ImageSlices(
            slices[field] for field in slices if isinstance(field, ImageField)
        )
        codec = build_output_spec(settings, spaces).reward
        reward_limit = codec.limit if isinstance(codec, TwoHotCodec) else math.inf

        self._streams = streams = RandomStreams(context.seed)
        self.buffer, self.sampler = build_replay(settings, context, self._round_shape[0])
        self.statistics = RunningStatistics(settings, spaces, self.buffer, reward_limit)
        self.learner = Learner(
            settings, context, partial(init_model_state, settings), streams.weights
        )
        self.target_network = TargetNetwork(self.learner)
        self.exploration = SearchExploration(settings, self.learner, self.buffer)
        parts = self.buffer, self.statistics, self.learner, self.exploration, streams
        self.collector = RolloutCollector(context, int(settings.envs), *parts)
        self._components: list[Stateful] = [
            *parts[1:],
            self.sampler,
            self.target_network,
            self.collector,
        ]

    @property
    def steps(self) -> int:
        return self.buffer.count

    def advance(self) -> None:
        settings = self.settings
        due_updates = (self.steps - int(settings.warmup_steps)) * settings.updates_per_step
        if self.steps and self.steps + int(settings.envs) >= self._horizon:
            due_updates += settings.final_updates
        if due_updates >= self.learner.update_count + self._round_shape[0]:
            self._start_round()
        else:
            self.collector.collect_steps()

    def add_new_rows(self) -> None:
        """Update the statistics. A new row's predecessor gets its search's TD error as priority."""
        indices = np.arange(max(self.statistics.row_count, self.buffer.first_index), self.steps)
        self.statistics.add_new_rows()
        pairs = np.stack([self.buffer.get_previous_indices(indices), indices])
        pairs = pairs[:, pairs[0] >= self.buffer.first_index]
        if isinstance(self.sampler, PrioritySampler) and pairs.size:
            batch = self.statistics.get_scaled_batch(self.buffer, pairs[0], 1)
            value, next_value = self.exploration.targets.get_targets(pairs).value
            errors = batch.reward + batch.discount * next_value - value
            self.sampler.update_priorities(pairs[0], np.asarray(errors))

    def build_inputs(self, starts: np.ndarray, weights: np.ndarray | None = None) -> UnrollInputs:
        """Return a round's inputs for `starts` and importance `weights`, both (updates, batch)."""
        settings, rng, dtype = self.settings, self._streams.sampling, self.settings.dtype
        lookahead = 1 if settings.value_target == "search" else settings.n_step
        steps = self.buffer.get_sequences(starts, settings.unroll + lookahead)
        indices, *columns = (column.swapaxes(1, 2) for column in steps)  # type: ignore[union-attr]
        steps = Sequences(None, *columns)
        steps = steps._replace(
            reward=self.statistics.scale_rewards(np.asarray(steps.reward)),
            terminated=steps.terminated & (not settings.ignore_terminations),
        )
        targets = self.exploration.targets.get_targets(
            np.asarray(indices[:, : settings.unroll + 1])
        )
        max_age = math.inf if settings.longest_age == "unlimited" else settings.longest_age
        sample_augmentation = partial(Augmentation.sample, rng, starts.shape, dtype)
        augmentations = (sample_augmentation(), sample_augmentation()) if settings.augment else None
        batches = UnrollBatch(
            steps,
            targets._replace(update_count=None),
            self.learner.update_count - np.asarray(targets.update_count) <= max_age,
            rng.standard_normal((*targets.value.shape, targets.actions.shape[-1]), dtype),
            np.ones(starts.shape, dtype)
            if weights is None
            else weights.clip(settings.smallest_weight),
            self._select_td_targets(starts),
            augmentations,
            self.compute_learning_rates(),
        )
        return UnrollInputs(batches, self.statistics.normaliser, self._images)

    def compute_learning_rates(self) -> np.ndarray:
        """Return the learning rate of each update in the next round."""
        settings, updates = (
            self.settings,
            self.learner.update_count + np.arange(self._round_shape[0]),
        )
        factor = np.minimum((updates + 1) / max(settings.rate_warmup, 1), 1)
        if settings.rate_drop_every:
            factor *= 0.1 ** ((updates - settings.rate_warmup).clip(0) // settings.rate_drop_every)
        rate = self.learner.compute_learning_rates(self.steps).critics
        return (rate * factor).astype(settings.dtype)

    def get_identity(self) -> dict[str, object]:
        return {}

    def get_policy(self) -> Policy:
        return self.collector.get_policy()

    def get_metrics(self) -> dict[str, float]:
        return self.collector.get_metrics() | self.learner.get_metrics()

    def get_state(self) -> storage.Payload:
        return merge_states(self._components)

    def set_state(self, saved: storage.Payload) -> None:
        for component in self._components:
            component.set_state(saved)

    def close(self) -> None:
        self.learner.close()

    def _start_round(self) -> None:
        learner, rng = self.learner, self._streams.sampling
        self.add_new_rows()
        [(_, starts, weights)] = self.sampler.sample(rng, self._round_shape)
        target = self.target_network.sample_heads(rng)
        with learner.configure_jax():
            self.exploration.reanalyse_sequences(starts, target, self.statistics.normaliser, rng)
            inputs = self.build_inputs(starts, weights)

        learner.get_metrics()  # Waits for the previous round.
        if self._has_crossed_period(self.settings.act_every):
            self.collector.sync_agent(learner.state, learner.metrics)
        if self._has_crossed_period(self.settings.target_every):
            self.target_network.advance_period()
        update = Update(update_model, learner.state, target, inputs)
        self.sampler.record_errors(learner.start_round(update, update_count=self._round_shape[0]))

    def _has_crossed_period(self, period: int) -> bool:
        updates = self.learner.update_count
        return updates // period > (updates - self._round_shape[0]) // period

    def _select_td_targets(self, starts: np.ndarray) -> np.ndarray:
        settings = self.settings
        if settings.value_target != "mixed":
            return np.full(starts.shape, settings.value_target == "td")
        is_early = self.learner.update_count < settings.td_updates
        return (starts >= self.steps - settings.td_steps) | is_early
