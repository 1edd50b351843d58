import pytest

from sweeprun.values import score_text


@pytest.mark.parametrize(
    ("value", "text"), [(0.0123, "0.012"), (-0.0141, "-0.014"), (0.00058, "0.00058"), (0.123, "0.12"), (-1e-9, "0.00")]
)
def test_a_small_score_keeps_two_digits(value, text):
    assert score_text(value) == text
