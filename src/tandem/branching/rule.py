"""A learned branching rule, its file, and the SCIP parameters that each rule runs with."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec
import numpy as np
from msgspec import Meta

from tandem import storage
from tandem.branching.model.network import NetworkWeights, init_weights
from tandem.errors import SettingError, StorageError

RuleName = Literal["learned", "relpscost", "pscost", "stock"]
RULE_NAMES: tuple[RuleName, ...] = get_args(RuleName)
NetworkWidth = Annotated[int, Meta(ge=4, le=256, multiple_of=4)]

SOLVER_PARAMETERS = {"separating/maxrounds": 0, "presolving/maxrestarts": 0}
"""Cuts at the root only, and no restarts. Neither changes the optimum."""
HIGHEST_PRIORITY = 666_666


def get_solver_parameters(rule_name: RuleName) -> dict[str, int]:
    """Return the non-default SCIP parameters that the rule `rule_name` runs with."""
    if rule_name == "pscost":
        return SOLVER_PARAMETERS | {"branching/pscost/priority": HIGHEST_PRIORITY}
    return {} if rule_name == "stock" else SOLVER_PARAMETERS


def format_solver_parameters(rule_name: RuleName) -> str:
    """Return `get_solver_parameters(rule_name)` as one line of text."""
    parameters = get_solver_parameters(rule_name).items()
    return ", ".join(f"{key} = {value}" for key, value in parameters) or "SCIP's defaults"


@dataclass(frozen=True, eq=False)
class Rule:
    """A trained branching policy."""

    weights: NetworkWeights = field(repr=False)
    chosen: RuleName = "learned"
    """The default for `solve`: the network, or a rule of SCIP's that was faster in training."""
    settings: dict[str, object] = field(default_factory=dict, repr=False)
    """The settings that it was trained with."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rule to the safetensors file `path`."""
        parameters = get_solver_parameters(self.chosen)
        metadata = {"chosen": self.chosen, "solver": parameters, "settings": self.settings}
        payload = storage.Payload({"branching": metadata}, self.weights._asdict())
        storage.write_payload(storage.expand_path(path), "policy", payload)


type RuleSource = Rule | str | os.PathLike[str]


def load(policy: RuleSource) -> Rule:
    """Load a branching rule. This executes no code from the file.

    Args:
        policy: A policy file, a run directory, or a `Rule`, which is returned unchanged.
    """
    if isinstance(policy, Rule):
        return policy
    if not isinstance(policy, str | os.PathLike):
        raise SettingError(
            f"policy cannot be a {type(policy).__name__}. Pass a branching run or a Rule."
        )
    file = storage.resolve_policy_file(policy)
    return _parse_rule(file, storage.read_payload(file, "policy"))


def _parse_rule(file: Path, payload: storage.Payload) -> Rule:
    """Validate `payload`, which was read from the policy file `file`, and return its rule."""
    if "branching" not in payload.metadata:
        raise StorageError(
            f"{file} is a policy for an environment, not a branching rule. "
            "Pass a run of tandem branch train."
        )
    with storage.translate_format_errors(file):
        metadata = msgspec.convert(payload.metadata["branching"], _RuleMetadata)
        # The compiled network checks no bounds, and `storage.unflatten_tree` would import JAX.
        if payload.arrays.keys() != set(NetworkWeights._fields):
            raise ValueError(f"its arrays are not {', '.join(NetworkWeights._fields)}")
        weights = NetworkWeights(**payload.arrays)
        width = msgspec.convert(weights.output.size - 1, NetworkWidth)
        template = init_weights(width, np.random.default_rng(0))
        for name, actual, expected in zip(NetworkWeights._fields, weights, template, strict=True):
            if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
                raise ValueError(f"{name} is not {expected.dtype} of shape {expected.shape}")
            if not np.isfinite(actual).all():
                raise ValueError(f"{name} is not finite")
    return Rule(weights, metadata.chosen, metadata.settings)


class _RuleMetadata(msgspec.Struct):
    chosen: RuleName
    settings: dict[str, object]
