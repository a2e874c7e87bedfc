"""Which values count as secrets."""

from collections import namedtuple

import gymnasium as gym
import pytest
from support import read_files, train_quietly
from support.batched_envs import ScalarEnv

from tandem.envs.secrets import redact_secrets

SECRET = "dummy-credential"


@pytest.mark.parametrize(
    "value",
    [
        *({name: SECRET} for name in ("key", "API_KEY", "apiKey", "apikey", "X-Auth-Token")),
        *({name: SECRET} for name in ("db_password", "credentials", "api_keys", "secret_2")),
        {"auth": ("user", SECRET)},
        {"servers": [{"headers": {"Authorization": f"Bearer {SECRET}"}}]},
        {"token": SECRET.encode()},
        namedtuple("Login", "user password")("user", SECRET),
        f"postgres://user:{SECRET}@localhost/db",
        f"postgres://user:p@{SECRET}@localhost/db",
        f"http://localhost/?page=1&access_token={SECRET}&x=2",
        f"host=localhost;Password={SECRET};",
        f"--token={SECRET}",
        f"Remote-v0(url='http://localhost/?key={SECRET}', token='a {SECRET}')",
        f"with kwargs ({{'api_key': '{SECRET}'}})",
    ],
    ids=repr,
)
def test_secret_is_redacted(value):
    redacted = redact_secrets(value)
    assert SECRET not in repr(redacted) and "<secret>" in repr(redacted)
    assert redact_secrets(redacted) == redacted


def test_integer_secret_is_redacted():
    assert redact_secrets({"password": 1234}) == {"password": "<secret>"}


@pytest.mark.parametrize(
    "value",
    [
        {"keyframe": "home", "num_tokens": 5, "monkey": "x", "author": "x", "obs_keys": ["a"]},
        {"has_key": True, "key_reward": 0.5, "key_count": 3, "key_position": (1, 2), "token": None},
        {"reward_key": "sparse", "obsKey": "pixels", "pad_token": "<pad>"},
        "http://localhost:8080/path?page=1",
        "Maze-v0(has_key=True, key_count=3, key_reward=0.5)",
    ],
    ids=repr,
)
def test_ordinary_value_is_unchanged(value):
    assert redact_secrets(value) == value


class RemoteEnv(ScalarEnv):
    def __init__(self, api_key=None, connection=None):
        self.api_key = api_key


def test_run_stores_no_secret_and_resumes_with_another():
    gym.register("Remote-v0", RemoteEnv)
    for steps, secret in (8, SECRET), (16, "rotated"):
        env_kwargs = {"api_key": secret, "connection": {"url": f"db://user:{secret}@localhost"}}
        assert train_quietly("Remote-v0", steps, out="run", env_kwargs=env_kwargs).steps == steps
        assert not any(secret.encode() in content for content in read_files("run").values())
