"""Secrets in the error messages of a sweep's runs."""

from functools import partial
from types import SimpleNamespace

from support.envs import BaseTestEnv

from tandem.envs.factory import EnvDescriptor
from tandem.sweeps.redaction import redact_error_text


def test_secret_bound_by_partial_is_redacted():
    env = EnvDescriptor(partial(BaseTestEnv, api_key="sk-abc123"), {}, None)
    text = redact_error_text("401: sk-abc123 was rejected", SimpleNamespace(env=env, eval_env=None))
    assert text == "401: <secret> was rejected"
