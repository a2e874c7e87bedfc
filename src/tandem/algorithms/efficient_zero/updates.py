"""One update of the model, and the inputs of a round of them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import register_static

from tandem.agent import ObservationNormaliser
from tandem.algorithms.efficient_zero.losses import UnrollTargets, compute_total_loss
from tandem.algorithms.efficient_zero.settings import EfficientZeroSettings
from tandem.algorithms.efficient_zero.targets import compute_imagined_values, compute_td_values
from tandem.loops.learner import Metrics, UpdateFunction
from tandem.nn.encoders import FieldSlice
from tandem.nn.layers import BatchMoments, enable_batch_statistics, set_running_moments
from tandem.nn.optimiser import Optimiser
from tandem.nn.world_model import WorldModel
from tandem.ops.arrays import Array
from tandem.ops.augmentation import Augmentation
from tandem.replay.buffer import Sequences
from tandem.replay.search_targets import SearchTargets


class ModelState(NamedTuple):
    model: WorldModel
    optimiser: Optimiser


class UnrollBatch(NamedTuple):
    """The inputs of one update. Arrays have a leading axis of steps, and then one of sequences."""

    steps: Sequences
    search_targets: SearchTargets
    is_fresh: Array
    """Whether each search is recent enough to serve as a target."""
    noise: Array
    weight: Array
    uses_td: Array
    augmentations: tuple[Augmentation, Augmentation] | None
    """For each sequence's first observation, and for its others."""
    learning_rate: Array


@register_static
class ImageSlices(tuple[FieldSlice, ...]):
    """The columns of the images in an observation row."""


class UnrollInputs(NamedTuple):
    """The inputs of one round. `batches` has a leading axis of updates."""

    batches: UnrollBatch
    normaliser: ObservationNormaliser
    images: ImageSlices

    def run_updates[State](
        self, update_fn: UpdateFunction[State], state: State, frozen_state: object
    ) -> tuple[State, Metrics]:
        def apply_update(state: State, batch: UnrollBatch) -> tuple[State, Metrics]:
            steps = batch.steps._replace(observation=self.normaliser(batch.steps.observation))
            return update_fn(state, frozen_state, batch._replace(steps=steps), self.images)

        # A single update needs no loop, inside which convolutions are much slower.
        is_single = len(self.batches.learning_rate) == 1
        return jax.lax.scan(apply_update, state, self.batches, unroll=is_single)


def compute_targets(
    settings: EfficientZeroSettings, target: WorldModel, batch: UnrollBatch
) -> UnrollTargets:
    """Return the targets for `batch`, with the `target` network's values as `settings` select."""
    steps, count = batch.steps, settings.unroll + 1
    valid_mask = steps.valid_mask[:count]
    value, value_mask = batch.search_targets.value, valid_mask & (batch.is_fresh | batch.uses_td)
    if settings.imagined_steps and settings.value_target != "td":
        value = compute_imagined_values(target, steps.observation[:count], settings.imagined_steps)
        value_mask = valid_mask
    if settings.value_target != "search":
        td_value = compute_td_values(target, steps, count, settings.n_step)
        value = jnp.where(batch.uses_td, td_value, value)
    return UnrollTargets(batch.search_targets, valid_mask & batch.is_fresh, value, value_mask)


def augment_images(rows: Array, augmentation: Augmentation, images: ImageSlices) -> Array:
    """Apply one `augmentation` for each sequence to `rows` of shape (steps, batch, ..., row)."""
    for image in images:
        pixels = image.select_columns(rows.reshape(-1, rows.shape[-1]))
        pixels = jax.vmap(augmentation.apply)(pixels.reshape(rows.shape[:-1] + image.shape))
        pixels = pixels.reshape(*rows.shape[:-1], -1)
        rows = jax.lax.dynamic_update_slice_in_dim(rows, pixels, image.start, -1)
    return rows


def update_model(
    settings: EfficientZeroSettings,
    state: ModelState,
    target: WorldModel,
    batch: UnrollBatch,
    images: ImageSlices,
) -> tuple[ModelState, Metrics]:
    """Return the next `state` and metrics, after one gradient step on `batch`."""
    steps, targets = batch.steps, compute_targets(settings, target, batch)
    if batch.augmentations:
        parts = steps.observation[:1], steps.observation[1 : settings.unroll + 1]
        pairs = zip(parts, batch.augmentations, strict=True)
        augmented = [augment_images(rows, augmentation, images) for rows, augmentation in pairs]
        steps = steps._replace(observation=jnp.concatenate(augmented))

    def compute_loss(model: WorldModel) -> tuple[Array, tuple[Metrics, BatchMoments]]:
        model, get_running_moments = enable_batch_statistics(model)
        loss, metrics = compute_total_loss(
            settings, model, steps, targets, batch.weight, batch.noise
        )
        return loss, (metrics, get_running_moments())

    gradient, (metrics, moments) = jax.grad(compute_loss, has_aux=True)(state.model)
    model, optimiser = state.optimiser.step(state.model, gradient, batch.learning_rate)
    return ModelState(set_running_moments(model, moments), optimiser), metrics
