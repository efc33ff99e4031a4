import foldwise as fw


def test_learning_curve_matches_library(run):
    actual = run("learning-curve pets.csv --sizes 10,20,70 --width 0.05 --json").json
    expected = fw.learning_curve("pets.csv", sizes=[10, 20, 70], rng=0)
    assert actual["rows"] == expected.rows
    assert actual["goals"] == [{"width": 0.05, "rows_needed": expected.rows_needed(width=0.05)}]
