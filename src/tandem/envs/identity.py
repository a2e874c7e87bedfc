"""The identity of an environment: JSON data that distinguishes what determines its transitions."""

from collections.abc import Callable

from tandem.envs.description import CONTENT_KEY, LOCATION_KEY, PYTHON_KEY, Json, compute_digest

type Identity = dict[str, Json]

MAX_REMEMBERED_IDENTITIES = 1024
MAX_PRINTED_LENGTH = 60

_initial_identities: dict[str, Identity] = {}
"""Maps the digest of a description after use to the identity before use."""


class IdentityTracker:
    """Keeps an identity constant although using the environment mutates what it describes.

    An environment may append to a list that its factory refers to, or update an array argument in
    place. A later call in the same process then finds the mutated value.
    """

    def __init__(self, describe_env: Callable[[], Identity]):
        self._describe_env = describe_env
        description = describe_env()
        self.identity = _initial_identities.get(compute_digest(description), description)

    def record_mutations(self) -> None:
        """Call this when the environment is no longer used."""
        if (description := self._describe_env()) != self.identity:
            _initial_identities[compute_digest(description)] = self.identity
            for digest in list(_initial_identities)[:-MAX_REMEMBERED_IDENTITIES]:
                _initial_identities.pop(digest, None)


def find_difference(saved: Json, current: Json, path: str = "") -> str | None:
    """Compare two values of `EnvFactory.identity`.

    Args:
        saved: The identity of the stored run.
        current: The identity of the environment that was passed.
        path: The position of these values within the identities.

    Returns:
        None if they are the same environment, or else a clause that names the first difference.
    """
    if saved == current:
        return None
    if isinstance(saved, list) and isinstance(current, list) and len(saved) == len(current):
        saved, current = ({str(i): x for i, x in enumerate(each)} for each in (saved, current))
    if not (isinstance(saved, dict) and isinstance(current, dict)):
        return f"{path} is {_format_value(saved)} there and {_format_value(current)} here"
    digest_keys = LOCATION_KEY, CONTENT_KEY
    # A function is compared by its code or, across Python versions, by its name.
    ignored_keys = {*digest_keys}
    if PYTHON_KEY in saved and PYTHON_KEY in current:
        is_same_version = saved[PYTHON_KEY] == current[PYTHON_KEY]
        ignored_keys |= {PYTHON_KEY, "function" if is_same_version else "code"}
    for key in sorted((saved.keys() | current.keys()) - ignored_keys):
        values = saved.get(key, "<unset>"), current.get(key, "<unset>")
        if difference := find_difference(*values, f"{path}.{key}" if path else key):
            return difference
    if all(saved.get(key) != current.get(key) for key in digest_keys):
        return f"{path} is a {current.get('name')} with another location and other content"
    return None


def _format_value(value: Json) -> str:
    text = repr(value.get("name", value) if isinstance(value, dict) else value)
    return text if len(text) <= MAX_PRINTED_LENGTH else f"{text[:MAX_PRINTED_LENGTH]}..."
