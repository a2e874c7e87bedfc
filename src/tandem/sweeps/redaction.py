"""Removes the credentials of a sweep's environments from error messages."""

from collections.abc import Iterator, Mapping
from functools import partial
from urllib.parse import parse_qsl, unquote, urlsplit

from tandem.envs.secrets import SECRET_PLACEHOLDER, is_secret, redact_secrets
from tandem.sweeps.worker import JobSpec

MIN_SECRET_LENGTH = 4
"""A shorter value would also match unrelated text."""


def redact_error_text(text: str, job: JobSpec) -> str:
    """Replace the secrets of `job` in `text`, also where no parameter name precedes them."""
    descriptors = [descriptor for descriptor in (job.env, job.eval_env) if descriptor]
    arguments = [
        (descriptor.env, descriptor.kwargs, descriptor.spec and descriptor.spec.kwargs)
        for descriptor in descriptors
    ]
    secrets = {
        spelling
        for secret in _iterate_secrets(arguments)
        if len(secret) >= MIN_SECRET_LENGTH
        for spelling in (secret, repr(secret)[1:-1])
    }
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, SECRET_PLACEHOLDER)
    return redact_secrets(text)


def _iterate_secrets(value: object, is_under_secret_name: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _iterate_secrets(item, is_under_secret_name or is_secret(name, item))
    elif isinstance(value, partial):
        yield from _iterate_secrets([value.func, value.args, value.keywords])
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _iterate_secrets(item, is_under_secret_name)
    elif is_under_secret_name and isinstance(value, bytes):
        yield from (value.decode(errors="replace"), repr(value)[2:-1])
    elif is_under_secret_name and not (value is None or isinstance(value, bool)):
        yield str(value)
    elif isinstance(value, str) and "://" in value:
        try:
            url = urlsplit(value)
        except ValueError:
            return
        yield from (url.password or "", unquote(url.password or ""))
        yield from _iterate_secrets(dict(parse_qsl(url.query)))
