"""The algorithms, by the names that the command line and policy files use."""

from importlib import import_module
from typing import TYPE_CHECKING

from tandem.settings import reject_unknown_names

if TYPE_CHECKING:
    from gymnasium import Space

    from tandem.loops.interfaces import Algorithm

NAMES = {
    "sac": ("sac", "SAC"),
    "td3": ("td3", "TD3"),
    "ddpg": ("td3", "DDPG"),
    "qsm": ("qsm", "QSM"),
    "efficient-zero": ("efficient_zero", "EfficientZero"),
    "reinforce": ("policy_gradient", "Reinforce"),
    "a2c": ("policy_gradient", "A2C"),
    "ppo": ("policy_gradient", "PPO"),
}


def get_algorithm_class(name: str) -> type[Algorithm]:
    """Import and return the algorithm called `name`. Raises `SettingError` if there is none."""
    reject_unknown_names([name], NAMES, "algorithm")
    module, attribute = NAMES[name]
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def list_supporting_algorithms(observation: Space, action: Space) -> list[str]:
    """Return the names of the algorithms that support the `observation` and `action` spaces."""
    return [n for n in NAMES if get_algorithm_class(n).supports_spaces(observation, action)]
