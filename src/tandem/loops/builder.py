"""Constructs networks and optimisers from settings, spaces and the user's custom parts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import jax
import numpy as np
from gymnasium.spaces import Dict, Space, Tuple

from tandem.errors import SettingError
from tandem.loops.settings import GraphSettings, GsdeSettings, NetworkSettings
from tandem.networks import Module, Networks
from tandem.nn.actors import CategoricalActor
from tandem.nn.convolution import FEATURE_COUNT, ConvNet
from tandem.nn.custom import CustomNetwork
from tandem.nn.encoders import ConcatEncoder, Encoder, FieldSlice, StructuredEncoder
from tandem.nn.graph import MessagePassing, NodeEncoder
from tandem.nn.gru import GRU
from tandem.nn.gsde import Gsde
from tandem.nn.mlp import MLP, Network
from tandem.nn.optimiser import Optimiser, OptimiserConfig
from tandem.ops.noise import Noise
from tandem.spaces.actions import DiscreteActionCodec
from tandem.spaces.env_spaces import Spaces
from tandem.spaces.graphs import GraphSpaces
from tandem.spaces.observations import ImageField

type Role = Literal["actor", "critic"]


@dataclass(frozen=True)
class NetworkBuilder:
    """Each call initialises new weights from `rng`, so the order of the calls matters."""

    settings: NetworkSettings
    spaces: Spaces
    networks: Networks
    rng: np.random.Generator

    def build_encoder(self, role: Role) -> tuple[Encoder, int]:
        """Return an encoder of the observations that `role` receives, and its feature count."""
        settings = self.settings
        spaces = self.spaces.actor_spaces if role == "actor" else self.spaces
        columns = spaces.layout.features
        frame_encoder: Network | None = None
        frame_size = spaces.layout.feature_count
        if self.networks.encoder:
            frame_encoder, frame_size = self._build_custom_encoder(self.networks.encoder, spaces)
        elif spaces.has_images:
            frame_encoder, frame_size = self._build_image_encoder(spaces)
        gru, feature_count = None, frame_size * settings.history
        if settings.history_encoder == "gru":
            gru = GRU.create(frame_size, settings.gru_size, self.rng, settings.dtype)
            feature_count = frame_size + settings.gru_size
        encoder = Encoder(frame_encoder, gru, (columns.start, columns.stop), settings.history)
        return encoder, feature_count

    def build_network(
        self, role: Role, input_size: int, output_size: int, output_gain: float | None = None
    ) -> Network:
        """Return the network that follows the encoder: the user's custom one, or an MLP.

        Args:
            role: Selects the custom network and the layer widths.
            input_size: The number of input features.
            output_size: The number of outputs.
            output_gain: Scales the MLP's last layer. By default an actor's is small.
        """
        settings = self.settings
        if factory := getattr(self.networks, role):
            factory = partial(factory, input_size, output_size)
            network = CustomNetwork.create(role, factory, self.rng, self.spaces.dtype)
            example = np.zeros((1, input_size), settings.dtype)
            if (actual := math.prod(network.infer_output_shape(role, example))) != output_size:
                raise SettingError(
                    f"The custom {role} returns {actual} values, but outputs={output_size}. "
                    "Give its last layer that size."
                )
            return network
        layers, default_gain = settings.critic_layers, 1.0
        if role == "actor":
            layers, default_gain = settings.actor_layers, 0.01 if settings.orthogonal else 0.1
        return self.build_mlp((input_size, *layers, output_size), output_gain or default_gain)

    def build_mlp(self, sizes: Sequence[int], output_gain: float = 1.0) -> MLP:
        """Return an MLP with the layer `sizes`, input first, and the configured initialisation."""
        return MLP.create(
            sizes,
            self.rng,
            self.settings.dtype,
            rms_norm=self.settings.rms_norm,
            activation=self.settings.activation,
            xavier=self.settings.xavier,
            orthogonal=self.settings.orthogonal,
            output_gain=output_gain,
        )

    def build_categorical_actor(self, actions: DiscreteActionCodec) -> CategoricalActor:
        """Return an actor with one logit for each option of the discrete `actions`."""
        encoder, feature_count = self.build_encoder("actor")
        network = self.build_network("actor", feature_count, sum(actions.counts))
        return CategoricalActor(encoder, network, actions.counts)

    def build_gsde(
        self, settings: GsdeSettings, actor_network: Network, input_size: int, noise_std: float
    ) -> tuple[Gsde, Noise]:
        """Return the gSDE parameters, and the process that samples their noise matrices.

        Args:
            settings: The algorithm's gSDE settings.
            actor_network: The network whose last hidden layer may supply the features.
            input_size: The number of inputs of `actor_network`.
            noise_std: The initial standard deviation of the noise for `gsde_log_std="auto"`.
        """
        feature_network, feature_count = None, input_size
        uses_actor_features = settings.gsde_features == "actor"
        if settings.gsde_features == "network" and settings.gsde_layers:
            feature_network = self.build_mlp((input_size, *settings.gsde_layers))
            feature_count = settings.gsde_layers[-1]
        elif uses_actor_features:
            if not isinstance(actor_network, MLP):
                raise SettingError(
                    "gsde_features='actor' cannot read the last hidden layer of a custom actor. "
                    "Set gsde_features to 'network' or 'state'."
                )
            feature_count = len(actor_network.weights[-1])
        initial_log_std = settings.gsde_log_std
        if initial_log_std == "auto":
            # After RMS normalisation and ReLU, the features have a mean square of 0.5.
            initial_log_std = math.log(noise_std / math.sqrt(feature_count / 2))
        action_size = self.spaces.actions.size
        shape = feature_count, action_size if settings.gsde_full_std else 1
        log_std = np.full(shape, initial_log_std, self.settings.dtype)
        gsde = Gsde(
            log_std, feature_network, uses_actor_features, settings.gsde_expln, settings.gsde_clip
        )
        return gsde, Noise((feature_count, action_size), period=settings.gsde_period)

    def build_node_networks(
        self, settings: GraphSettings, role: Role, output_size: int
    ) -> tuple[NodeEncoder, Network]:
        """Return a graph encoder, and a network with `output_size` outputs for each node."""
        spaces = self.spaces
        assert isinstance(spaces, GraphSpaces)
        if self.settings.history > 1:
            raise SettingError(
                f"history={self.settings.history} cannot be used with a Graph observation. "
                "Set history to 1."
            )
        encoder: Network
        if factory := self.networks.encoder:
            batch = spaces.make_probe_batch(1)
            example = jax.tree.map(lambda column: column[0], batch)
            factory = partial(factory, example)
            encoder = CustomNetwork.create("encoder", factory, self.rng, spaces.dtype)
            shape = encoder.infer_output_shape("encoder", batch)
            if len(shape) != 2 or shape[0] != len(example.nodes):
                raise SettingError(
                    f"The custom encoder returns shape {shape} for {len(example.nodes)} nodes. "
                    "It must return a row for each node, without pooling."
                )
            feature_count = shape[1]
        else:
            sizes = spaces.widths, settings.graph_size, settings.graph_layers
            encoder = MessagePassing.create(*sizes, self.rng, self.settings.dtype)
            feature_count = 2 * settings.graph_size
        return NodeEncoder(encoder), self.build_network(role, feature_count, output_size)

    def build_optimiser(
        self,
        role: Role,
        weights: object,
        *,
        weight_decay: float = 0.0,
        l2_penalty: float = 0.0,
        momentum: float | None = None,
    ) -> Optimiser:
        """Return the user's custom optimiser for `role`, or Adam.

        Args:
            role: Selects the custom optimiser.
            weights: The pytree to optimise.
            weight_decay: AdamW's decoupled weight decay.
            l2_penalty: The coefficient of an L2 penalty that is added to the gradient.
            momentum: If given, SGD with this momentum replaces Adam.
        """
        has_encoder_weights = jax.tree.leaves(getattr(weights, "encoder", None))
        if self.networks.encoder_optimiser and role == "critic" and not has_encoder_weights:
            raise SettingError(
                "encoder_optimiser has no effect: there is no encoder with weights. Omit it."
            )
        config = OptimiserConfig(
            self.settings.adam_beta2,
            self.settings.adam_epsilon,
            self.settings.max_grad_norm,
            getattr(self.networks, f"{role}_optimiser"),
            self.networks.encoder_optimiser,
            momentum=momentum,
            l2_penalty=l2_penalty,
            weight_decay=weight_decay,
        )
        return Optimiser.create(weights, config)

    def _build_image_encoder(self, spaces: Spaces) -> tuple[Network, int]:
        slices = spaces.layout.feature_slices
        networks = tuple(
            ConvNet.create(field.encoded_shape, self.rng, spaces.dtype)
            if isinstance(field, ImageField)
            else None
            for field in slices
        )
        size = sum(FEATURE_COUNT if isinstance(f, ImageField) else f.size for f in slices)
        return ConcatEncoder(networks, tuple(slices.values())), size

    def _build_custom_encoder(
        self, factory: Callable[..., Module], spaces: Spaces
    ) -> tuple[Network, int]:
        slices_by_path = {f.path: columns for f, columns in spaces.layout.feature_slices.items()}

        def nest_slices(space: Space, path: tuple[str | int, ...]) -> object:
            if isinstance(space, Dict):
                return {key: nest_slices(part, (*path, key)) for key, part in space.items()}
            if isinstance(space, Tuple):
                return tuple(nest_slices(part, (*path, i)) for i, part in enumerate(space))
            return slices_by_path[path]

        slices, structure = jax.tree.flatten(
            nest_slices(spaces.observation, ()), lambda node: type(node) is FieldSlice
        )
        example = jax.tree.unflatten(structure, [np.zeros(s.shape, spaces.dtype) for s in slices])
        network = CustomNetwork.create("encoder", partial(factory, example), self.rng, spaces.dtype)
        shape = network.infer_output_shape("encoder", jax.tree.map(lambda x: x[None], example))
        return StructuredEncoder(network, tuple(slices), structure), math.prod(shape)
