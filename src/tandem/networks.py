"""Custom networks and optimisers."""

import dataclasses
import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tandem.errors import SettingError

if TYPE_CHECKING:
    import jax
    import optax

type Module = Callable[..., Any]
"""An Equinox module, or another callable pytree."""

FACTORY_PARAMETERS = {
    "encoder": ("example", "key"),
    "actor": ("inputs", "outputs", "key"),
    "critic": ("inputs", "outputs", "key"),
}


@dataclass(frozen=True, kw_only=True)
class Networks:
    """Factories of Equinox modules, and Optax optimisers. An omitted part is the built-in one.

    A module takes one example, and tandem maps it over batches. An optimiser has its own learning
    rate, and also updates its network's encoder unless `encoder_optimiser` is given.

    Args:
        encoder: `(example, key)` to a module. The actor and the critics each get one.
        actor: `(inputs, outputs, key)` to a module, given the two feature counts.
        critic: Like `actor`, for each critic.
        encoder_optimiser: For both encoders.
        actor_optimiser: For the actor.
        critic_optimiser: For the critics.
    """

    encoder: Callable[[Any, jax.Array], Module] | None = None
    actor: Callable[[int, int, jax.Array], Module] | None = None
    critic: Callable[[int, int, jax.Array], Module] | None = None
    encoder_optimiser: optax.GradientTransformation | None = None
    actor_optimiser: optax.GradientTransformation | None = None
    critic_optimiser: optax.GradientTransformation | None = None

    def __post_init__(self) -> None:
        for name in self.get_custom_parts():
            part = getattr(self, name)
            if name not in FACTORY_PARAMETERS:
                if not (hasattr(part, "init") and hasattr(part, "update")):
                    raise SettingError(
                        f"{name} cannot be {part!r}. Pass one like optax.adam(1e-3)."
                    )
                continue
            try:
                # Evaluating the annotations would fail for names that only a type checker imports.
                signature = inspect.signature(part, annotation_format=Format.FORWARDREF)
                signature.bind(*FACTORY_PARAMETERS[name])
            except TypeError:
                raise SettingError(
                    f"{name} must be a function of ({', '.join(FACTORY_PARAMETERS[name])}) that "
                    f"returns a module, and this {type(part).__name__} is not. Wrap it in one."
                ) from None

    def get_custom_parts(self) -> list[str]:
        """Return the names of the parts that were given."""
        return [field.name for field in dataclasses.fields(self) if getattr(self, field.name)]

    def get_policy_parts(self) -> list[str]:
        """Return the names of the given parts that are needed to load a policy."""
        return [name for name in self.get_custom_parts() if name in ("encoder", "actor")]


def validate_networks(networks: object) -> Networks:
    """Return `networks`, or the built-in ones for None. Raises `SettingError` for other values."""
    if not isinstance(networks, Networks | None):
        raise SettingError(f"networks cannot be {networks!r}. Pass a tandem.Networks.")
    return networks or Networks()
