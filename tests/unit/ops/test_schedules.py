import pytest

from tandem.ops.schedules import compute_decay_factor


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [1, 1, 1, 1]),
        ("linear", [1, 0.8, 0.2, 0.2]),
        ("cosine", [1, 0.882843, 0.2, 0.2]),
    ],
)
def test_decay_factor_reaches_final_value_at_horizon(schedule, expected):
    actual = [compute_decay_factor(schedule, progress, final=0.2) for progress in (0, 0.25, 1, 3)]
    assert actual == pytest.approx(expected)
