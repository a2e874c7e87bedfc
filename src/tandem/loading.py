"""`load`, which reads the policy file of either type of run."""

import os
from typing import cast

from tandem import storage
from tandem.loops.interfaces import Algorithm
from tandem.networks import Networks, validate_networks
from tandem.policy import Policy
from tandem.runs.loading import build_policy


def load(
    path: str | os.PathLike[str],
    algorithm: type[Algorithm] | None = None,
    networks: Networks | None = None,
) -> Policy:
    """Read a policy. Nothing that the file names is run or imported.

    Args:
        path: A policy file, or a run directory for its latest policy.
        algorithm: The class of a custom algorithm that trained the policy.
        networks: The custom networks that the policy was trained with.

    Returns:
        The policy. A branching run gives its `Rule`, for which `tandem.branching.load` is typed.
    """
    file, networks = storage.resolve_policy_file(path), validate_networks(networks)
    payload = storage.read_payload(file, "policy")
    if "branching" in payload.metadata:
        from tandem import branching  # Deferred: it needs an extra.

        return cast(Policy, branching.load(file))
    return build_policy(file, payload, algorithm, networks)
