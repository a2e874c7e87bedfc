"""Actor-critic reinforcement learning that reaches a deployable policy sooner."""

from typing import TYPE_CHECKING

from tandem.errors import (
    DataError,
    DivergedError,
    EnvError,
    Error,
    ExportError,
    InstanceError,
    MissingExtraError,
    SettingError,
    StorageError,
)
from tandem.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from tandem import branching as branching
    from tandem.algorithms.efficient_zero import EfficientZero
    from tandem.algorithms.policy_gradient import A2C, PPO, Reinforce
    from tandem.algorithms.qsm import QSM
    from tandem.algorithms.sac import SAC
    from tandem.algorithms.td3 import DDPG, TD3
    from tandem.diagnostics import check
    from tandem.exporters.writing import Export, export
    from tandem.loading import load
    from tandem.networks import Networks
    from tandem.playback.recording import record
    from tandem.playback.watching import watch
    from tandem.policy import Policy
    from tandem.reporting.writing import report
    from tandem.runs.evaluation import Evaluation, evaluate
    from tandem.runs.results import Report, Run
    from tandem.runs.training import train
    from tandem.sweeps.launch import Sweep, sweep

__version__ = "0.1.0"
__all__ = [
    "A2C",
    "DDPG",
    "PPO",
    "QSM",
    "SAC",
    "TD3",
    "DataError",
    "DivergedError",
    "EfficientZero",
    "EnvError",
    "Error",
    "Evaluation",
    "Export",
    "ExportError",
    "InstanceError",
    "MissingExtraError",
    "Networks",
    "Policy",
    "Reinforce",
    "Report",
    "Run",
    "SettingError",
    "StorageError",
    "Sweep",
    "check",
    "evaluate",
    "export",
    "load",
    "record",
    "report",
    "sweep",
    "train",
    "watch",
]

# Imported on first use, so that `tandem --help` does not wait for JAX.
_DEFINING_MODULES = {
    "SAC": "algorithms.sac",
    "TD3": "algorithms.td3",
    "DDPG": "algorithms.td3",
    "QSM": "algorithms.qsm",
    "EfficientZero": "algorithms.efficient_zero",
    "Reinforce": "algorithms.policy_gradient",
    "A2C": "algorithms.policy_gradient",
    "PPO": "algorithms.policy_gradient",
    "branching": "branching",
    "Networks": "networks",
    "Policy": "policy",
    "check": "diagnostics",
    "Evaluation": "runs.evaluation",
    "evaluate": "runs.evaluation",
    "Export": "exporters.writing",
    "export": "exporters.writing",
    "load": "loading",
    "record": "playback.recording",
    "Report": "runs.results",
    "Run": "runs.results",
    "report": "reporting.writing",
    "Sweep": "sweeps.launch",
    "sweep": "sweeps.launch",
    "train": "runs.training",
    "watch": "playback.watching",
}

if not TYPE_CHECKING:
    __getattr__ = make_lazy_getattr(__name__, _DEFINING_MODULES)


def __dir__() -> list[str]:
    return __all__
