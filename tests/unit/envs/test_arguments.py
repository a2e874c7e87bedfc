"""`env_kwargs` as text."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tandem
from tandem.envs.arguments import (
    format_env_kwargs,
    merge_env_kwargs,
    parse_env_kwargs,
    parse_literal,
    redact_env_kwargs,
)

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
NESTED_VALUES = st.recursive(
    SCALARS,
    lambda items: (
        st.lists(items) | st.lists(items).map(tuple) | st.dictionaries(st.integers(), items)
    ),
)


def round_trip_value(value):
    return parse_env_kwargs(format_env_kwargs({"value": value}))["value"]


@given(NESTED_VALUES)
def test_nested_literals_round_trip(value):
    assert repr(round_trip_value(value)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        (0.8, math.inf),
        {"limits": [-math.inf, math.nan]},
        *(set(), {1, 2}, frozenset(), frozenset({(1, math.inf)})),
        *(Path("data/prices.csv"), [Path("a b")], range(2, 9, 3), complex(1, -math.inf)),
        *("inf", "1", "true", "None", "(1, 2)", "Path('x')", "", " a=b ", "it's"),
        *(np.float32([[0.1, np.inf]]), np.array([True]), np.uint8([200]), np.zeros((0, 3))),
    ],
    ids=repr,
)
def test_value_round_trips_with_its_type(value):
    actual = round_trip_value(value)
    assert (type(actual), repr(actual)) == (type(value), repr(value))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(0.8, inf)", (0.8, math.inf)),
        ("[0, float('-inf')]", [0, -math.inf]),
        ("TRUE", True),
        ("rgb_array", "rgb_array"),
        ("open('file', 'w')", "open('file', 'w')"),
        ("array(range(10000000000), 'int8')", "array(range(10000000000), 'int8')"),
        ("array([1], 'object')", "array([1], 'object')"),
    ],
)
def test_parse_literal_executes_nothing(text, expected):
    assert parse_literal(text) == expected


def test_overrides_are_merged_into_recorded_arguments():
    recorded = format_env_kwargs({"g": 2.0, "length": 5, "model": object()})
    assert merge_env_kwargs(recorded, {"g": 3, "model": 1}) == {"g": 3, "length": 5, "model": 1}
    with pytest.raises(tandem.SettingError, match="stands for a Python object"):
        merge_env_kwargs(recorded, {"g": 3})


def test_secret_placeholder_never_reaches_the_environment(caplog):
    recorded = format_env_kwargs({"api_key": "dummy", "g": 2})
    assert merge_env_kwargs(recorded, {"api_key": "new"}) == {"api_key": "new", "g": 2}
    assert not caplog.text
    assert parse_env_kwargs(recorded) == {"g": 2}
    assert "api_key is a secret" in caplog.text
    with pytest.raises(tandem.SettingError, match="Pass url again"):
        parse_env_kwargs(format_env_kwargs({"url": "db://user:dummy@localhost"}))


def test_redact_env_kwargs_changes_only_texts_with_secrets():
    texts = ["api_key='dummy'", "login={'password': 'dummy', 'port': 1}", "mode=fast", "x=(1, inf)"]
    expected = ["api_key='<secret>'", "login={'password': '<secret>', 'port': 1}", *texts[2:]]
    assert redact_env_kwargs(texts) == expected
