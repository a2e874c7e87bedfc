"""The description of a policy that an exported file carries."""

import json

from tandem.envs.arguments import redact_env_kwargs
from tandem.envs.secrets import redact_secrets
from tandem.policy import Policy
from tandem.spaces.serialisation import serialise_spaces


def format_metadata(policy: Policy) -> str:
    """Return the origin and spaces of `policy` as RFC 8259 JSON, without secrets.

    JSON has no non-finite numbers, so these become "Infinity", "-Infinity" and "NaN".
    """
    origin = vars(policy.origin) | {
        "env": redact_secrets(policy.origin.env),
        "env_kwargs": redact_env_kwargs(policy.origin.env_kwargs),
    }
    metadata = {"origin": origin, "spaces": serialise_spaces(policy.spaces)}
    return json.dumps(json.loads(json.dumps(metadata), parse_constant=str), allow_nan=False)
