"""Compare each call in calls.py with its recorded result, so that no result changes by accident."""

import json

import pytest

from tests.pinned.calls import CALLS, RESULTS_PATH, compute_result

# Each line is a JSON array of a call's name and its result.
RECORDED_RESULTS = dict(json.loads(line) for line in RESULTS_PATH.read_text(encoding="utf-8").splitlines())


def to_approximate(value):
    """Wrap each float in a JSON value in `pytest.approx`, which does not accept nested containers itself."""
    if isinstance(value, dict):
        return {key: to_approximate(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_approximate(item) for item in value]
    if isinstance(value, float):
        return pytest.approx(value, rel=1e-9, abs=1e-12)
    return value


@pytest.mark.parametrize("name", CALLS)
def test_result_matches_recording(name):
    assert compute_result(name) == to_approximate(RECORDED_RESULTS[name])
