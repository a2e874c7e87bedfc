"""Builds the world model, in the plain form for a CPU or a published form, and its planner."""

import math
from dataclasses import replace

import numpy as np

from tandem.algorithms.efficient_zero.layers import (
    ELU,
    FLATTEN,
    POOL,
    RELU,
    ActionPlanes,
    ImageReshape,
    LayerFactory,
    chain_layers,
)
from tandem.algorithms.efficient_zero.settings import MAX_EFFECTIVE_HORIZON, EfficientZeroSettings
from tandem.errors import SettingError
from tandem.loops.builder import NetworkBuilder
from tandem.nn.encoders import Encoder
from tandem.nn.layers import Lambda, ResidualBlock, Sequential
from tandem.nn.mlp import apply_rms_norm, tanh
from tandem.nn.planner import Planner
from tandem.nn.world_model import Dynamics, Family, ModelOutputSpec, RewardHead, WorldModel
from tandem.ops.mcts import SearchConfig
from tandem.ops.value_codecs import SymlogCodec, TwoHotCodec, ValueCodec
from tandem.spaces.actions import DiscreteActionCodec
from tandem.spaces.env_spaces import Spaces
from tandem.spaces.observations import ImageField

PUBLISHED_LSTM_SIZE = 512
SAMPLES_BELOW_ROOT = 2


def build_model(settings: EfficientZeroSettings, builder: NetworkBuilder) -> WorldModel:
    """Return a new model of `settings.form`, initialised by `builder`."""
    allowed = {"critic_optimiser"} | ({"encoder", "actor"} if settings.form == "plain" else set())
    if unsupported := sorted(set(builder.networks.get_custom_parts()) - allowed):
        raise SettingError(
            f"EfficientZero's {settings.form} form cannot use a custom {unsupported[0]}. "
            f"It takes: {', '.join(sorted(allowed))}."
        )
    build_form = {
        "plain": _build_plain,
        "residual": _build_residual,
        "convolutional": _build_convolutional,
    }
    factory = LayerFactory(builder.rng, builder.spaces.dtype)
    return build_form[settings.form](
        settings, builder, factory, build_output_spec(settings, builder.spaces)
    )


def build_output_spec(settings: EfficientZeroSettings, spaces: Spaces) -> ModelOutputSpec:
    """Return how the outputs of a model with `settings` for `spaces` are decoded."""

    def build_codec(limit: float, bin_count: int) -> ValueCodec:
        return (
            SymlogCodec() if settings.representation == "symlog" else TwoHotCodec(limit, bin_count)
        )

    family: Family = settings.distribution
    action_size = spaces.actions.size
    if isinstance(spaces.actions, DiscreteActionCodec):
        family, action_size = "categorical", spaces.actions.counts[0]
    summed_steps = settings.unroll if settings.value_prefix else 1
    reward_limit, value_limit = settings.reward_limit, settings.value_limit
    if reward_limit == "auto":
        reward_limit = settings.reward_scale * summed_steps
    if value_limit == "auto":
        value_limit = (
            reward_limit / summed_steps / max(1 - settings.gamma, 1 / MAX_EFFECTIVE_HORIZON)
        )
    return ModelOutputSpec(
        build_codec(value_limit, settings.value_bins),
        build_codec(reward_limit, settings.reward_bins),
        family,
        action_size,
        settings.gamma,
        settings.unroll,
        settings.largest_mean,
        settings.smallest_std,
    )


def build_planner(settings: EfficientZeroSettings, model: WorldModel) -> Planner:
    """Return an actor that searches in `model`, without the parts that only training needs."""
    simulations, candidates = int(settings.simulations), int(settings.candidates)
    action_size, is_batched = model.output_spec.action_size, settings.expand_together
    if model.is_discrete:
        config = SearchConfig(simulations, min(candidates, action_size), action_size, is_batched)
        fixed_noise = np.zeros((action_size, 1))
    else:
        config = SearchConfig(simulations, candidates, SAMPLES_BELOW_ROOT, is_batched)
        sample_count = candidates + config.iteration_count * config.branches
        fixed_noise = np.random.default_rng(0).standard_normal((sample_count, action_size))
        fixed_noise[0] = 0
    return Planner(
        replace(model, projector=Sequential(), predictor=Sequential(), values=model.values[:2]),
        fixed_noise.astype(settings.dtype),
        config,
        round(settings.wide_share * candidates),
        settings.mirrored,
        settings.act_with == "search",
    )


def _get_policy_size(spec: ModelOutputSpec) -> int:
    return spec.action_size * (1 if spec.family == "categorical" else 2)


def _get_value_gain(spec: ModelOutputSpec) -> float:
    """As published, the value's last layer starts at zero only with discrete actions."""
    return 0.0 if spec.family == "categorical" else 1.0


def _build_plain(
    settings: EfficientZeroSettings,
    builder: NetworkBuilder,
    factory: LayerFactory,
    spec: ModelOutputSpec,
) -> WorldModel:
    size, layers, normalise = settings.latent_size, settings.model_layers, Lambda(apply_rms_norm)
    encoder, feature_count = builder.build_encoder("actor")
    transition = builder.build_mlp((size + spec.action_size, *layers, size))
    value_sizes = size, *settings.critic_layers, spec.value.size
    model = WorldModel(
        encoder,
        chain_layers(builder.build_mlp((feature_count, *layers, size)), normalise),
        Dynamics(Sequential(), transition, normalise),
        RewardHead(
            builder.build_mlp((size, *layers[:1], spec.reward.size + 1), 0),
            lstm=factory.build_lstm(size, size) if settings.value_prefix else None,
        ),
        tuple(builder.build_mlp(value_sizes, 0) for _ in range(settings.value_heads)),
        builder.build_network("actor", size, _get_policy_size(spec)),
        spec,
    )
    if not (width := int(settings.projection_size)):
        return model
    # Batch normalisation removes the incentive to collapse every observation to one latent.
    projector = factory.build_dense(size, width, Sequential())
    predictor = chain_layers(factory.build_dense(width, width), factory.build_linear(width, width))
    return replace(model, projector=projector, predictor=predictor)


def _build_residual(
    settings: EfficientZeroSettings,
    builder: NetworkBuilder,
    factory: LayerFactory,
    spec: ModelOutputSpec,
) -> WorldModel:
    def build_blocks() -> Sequential:
        return chain_layers(
            *(ResidualBlock(factory.build_feedforward(128, 256, 128)) for _ in range(2))
        )

    def build_stem() -> Sequential:
        block = ResidualBlock(factory.build_feedforward(128, 128, 128))
        return chain_layers(block, factory.build_layer_norm(128))

    def build_head(outputs: int, gain: float = 0.0, inputs: int = 128) -> Sequential:
        hidden = factory.build_dense(inputs, 256), factory.build_dense(256, 256)
        return chain_layers(*hidden, factory.build_linear(256, outputs, gain))

    def build_linear_norm(inputs: int, outputs: int) -> Sequential:
        return chain_layers(
            factory.build_linear(inputs, outputs), factory.build_layer_norm(outputs)
        )

    encoder, feature_count = builder.build_encoder("actor")
    lstm = factory.build_lstm(128, PUBLISHED_LSTM_SIZE) if settings.value_prefix else None
    return WorldModel(
        encoder,
        chain_layers(build_linear_norm(feature_count, 128), Lambda(tanh), build_blocks()),
        Dynamics(
            chain_layers(build_linear_norm(spec.action_size, 64), RELU),
            factory.build_feedforward(128 + 64, 256, 128),
            build_blocks(),
        ),
        RewardHead(
            build_head(spec.reward.size + 1, 0, PUBLISHED_LSTM_SIZE if lstm else 128),
            build_stem(),
            lstm,
        ),
        tuple(
            chain_layers(build_stem(), build_head(spec.value.size, _get_value_gain(spec)))
            for _ in range(settings.value_heads)
        ),
        chain_layers(build_stem(), build_head(_get_policy_size(spec))),
        spec,
        projector=chain_layers(
            *(build_linear_norm(128, 512), RELU, build_linear_norm(512, 512), RELU),
            build_linear_norm(512, 128),
        ),
        predictor=chain_layers(build_linear_norm(128, 512), RELU, factory.build_linear(512, 128)),
    )


def _build_convolutional(
    settings: EfficientZeroSettings,
    builder: NetworkBuilder,
    factory: LayerFactory,
    spec: ModelOutputSpec,
) -> WorldModel:
    spaces, is_discrete = builder.spaces, spec.family == "categorical"
    if [type(field) for field in spaces.fields] != [ImageField]:
        raise SettingError(
            f"form='convolutional' needs one uint8 image, and the observation space is "
            f"{spaces.observation}. Set form to plain."
        )
    channels, *image_sides = spaces.fields[0].encoded_shape
    latent_sides = tuple(math.ceil(side / 16) for side in image_sides)
    area, build_block = math.prod(latent_sides), factory.build_conv_block

    def build_stem() -> Sequential:
        return chain_layers(factory.build_conv_norm(64, 16, 1), RELU, FLATTEN)

    def build_head(
        outputs: int, gain: float = 0.0, width: int = 32, inputs: int = 16 * area
    ) -> Sequential:
        return chain_layers(
            factory.build_dense(inputs, width, ELU), factory.build_linear(width, outputs, gain)
        )

    embedding = chain_layers(
        ImageReshape(tuple(image_sides)),
        *(factory.build_conv_norm(channels * settings.history, 32, 3, 2), RELU),
        *(build_block(32, 32), build_block(32, 64, 2), build_block(64, 64)),
        *(POOL, build_block(64, 64), POOL, build_block(64, 64)),
    )
    action_encoder = chain_layers(
        ActionPlanes(latent_sides, is_discrete),
        factory.build_convolution(1 if is_discrete else spec.action_size, 16, 1),
        factory.build_layer_norm(*latent_sides, 16),
        RELU,
    )
    transition = factory.build_conv_norm(64 + 16, 64)
    dynamics = Dynamics(action_encoder, transition, chain_layers(RELU, build_block(64, 64)))
    reward_head = RewardHead(build_head(spec.reward.size + 1), build_stem())
    if settings.value_prefix:
        size = PUBLISHED_LSTM_SIZE
        head = chain_layers(
            factory.build_batch_norm(size), RELU, build_head(spec.reward.size + 1, inputs=size)
        )
        reward_head = RewardHead(head, reward_head.stem, factory.build_lstm(16 * area, size))
    projector = FLATTEN, factory.build_dense(64 * area, 1024), factory.build_dense(1024, 1024)
    columns = spaces.layout.features
    return WorldModel(
        Encoder(columns=(columns.start, columns.stop), history=settings.history),
        embedding,
        dynamics,
        reward_head,
        tuple(
            chain_layers(build_stem(), build_head(spec.value.size, _get_value_gain(spec)))
            for _ in range(settings.value_heads)
        ),
        chain_layers(
            build_stem(), build_head(_get_policy_size(spec), width=32 if is_discrete else 64)
        ),
        spec,
        trunk=build_block(64, 64),
        projector=chain_layers(*projector, factory.build_dense(1024, 1024, Sequential())),
        predictor=chain_layers(factory.build_dense(1024, 256), factory.build_linear(256, 1024)),
    )
