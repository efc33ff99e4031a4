import numpy as np
import pytest

import foldwise as fw
from tests.cli.prediction_logs import make_prediction_log

SCORE_COMMAND = "score log.csv --truth pet --predicted old,new"


@pytest.fixture
def log_file(pets):
    """Write log.csv, in which the model "old" is wrong on 30 of the 90 rows, and "new" on none."""
    pets.assign(old="cat", new=pets.pet).to_csv("log.csv", index=False)


def test_score_matches_library(run, log_file):
    actual = run(f"{SCORE_COMMAND} --by coat --json").json
    assert (actual["error"], actual["n"]) == (pytest.approx(1 / 3), 90)
    assert actual == fw.score("pet", ["old", "new"], data="log.csv", by="coat").to_dict()
    assert "33.3%" in run(SCORE_COMMAND).out


def test_fail_above_checks_upper_bound_and_prints_report(run, log_file):
    upper_bound = fw.interval(30, 90).high
    assert run(f"{SCORE_COMMAND} --fail-above {upper_bound + 0.001}").status == 0
    result = run(f"{SCORE_COMMAND} --fail-above {upper_bound - 0.001}")
    assert (result.status, result.out) == (1, run(SCORE_COMMAND).out)
    failed_models = [line.split()[4] for line in result.err.splitlines()]  # "Failed: the interval of MODEL ..."
    assert failed_models == ["old"]
    assert "0.05" in run(f"{SCORE_COMMAND} --fail-above 5").error_message


def test_missing_predictions_and_unknown_columns(run, pets):
    pets.assign(new=["?", "unsure", *pets.pet[2:]]).to_csv("incomplete.csv", index=False)
    command = "score incomplete.csv --truth pet --predicted new"
    assert "missing" in run(command).error_message
    assert run(f"{command} --missing wrong --na unsure --json").json["error"] == pytest.approx(2 / 90)
    assert run(f"{command} --missing drop --na unsure --json").json["n"] == 88
    assert "'colour'" in run(f"{command},colour").error_message


@pytest.mark.parametrize(
    "segments",
    [
        [2, 9, 10, 11],
        ["28/02/2026", "01/03/2026", "13/03/2026", "02/04/2026"],
        ["Nov 2025", "Dec 2025", "Jan 2026", "Feb 2026"],
        [202511, 202512, 202601, 202602],
        ["2025-W52", "2026-W1", "2026-W2", "2026-W10"],
        ["Jan", "Feb", "Mar", "Apr"],
        ["01/11/2025", "01/12/2025", "01/01/2026", "01/02/2026"],
    ],
)
def test_date_and_numeric_segments_are_in_natural_order(pets, segments):
    error_rates = [0.1, 0.3, 0.2, 0.4]
    log = make_prediction_log({"new": np.tile(error_rates, 5000)}).assign(when=np.tile(segments, 5000))
    log.to_csv("log.csv", index=False)
    for result in fw.score("y", "new", data="log.csv", by="when"), fw.evaluate(log, "y", by="when", cv=2):
        actual_segments = list(dict.fromkeys(str(row["segment"]) for row in result.segment_metrics))
        assert actual_segments == [str(segment) for segment in segments]
        plot_segments = getattr(result, "plot_segments", result.plot)
        (line,) = plot_segments().lines
        assert line.get_ydata() == pytest.approx(error_rates, abs=0.02)
