"""Known numbers of misclassified rows on public data sets."""

import pytest

import foldwise as fw

# The first five also equal Weka's counts. Leave-one-out is not checked where its count is None.
ERROR_COUNT_FIELDS = "file_name", "target", "row_count", "training_error_count", "leave_one_out_error_count"
ERROR_COUNTS = [
    ("weather.nominal.arff", "last", 14, 1, 7),
    ("contact-lenses.arff", "last", 24, 1, 7),
    ("iris.arff", "last", 150, 6, 7),
    ("vote.arff", "last", 435, 42, 43),
    ("soybean.arff", "last", 683, 43, 47),
    ("credit-g.arff", "last", 1000, 229, 248),
    ("glass.arff", "last", 214, 94, 106),
    ("ionosphere.arff", "last", 351, 43, 46),
    ("labor.arff", "last", 57, 1, 3),
    ("hypothyroid.arff", "last", 3772, 171, 174),
    ("penguins.csv", "species", 344, 6, 6),
    ("titanic.csv", "survived", 891, 175, 179),
    ("winequality-red.csv", "last", 1599, 701, 724),
    ("processed.cleveland.data", "last", 303, 114, 136),
    ("agaricus-lepiota.data", "first", 8124, 334, None),
    ("spambase.data", "last", 4601, 850, None),
    ("adult.data", "last", 32561, 5426, None),
]


@pytest.mark.parametrize(ERROR_COUNT_FIELDS, ERROR_COUNTS)
def test_error_counts(data, file_name, target, row_count, training_error_count, leave_one_out_error_count):
    file = fw.File(data / file_name, drop=["alive"] if file_name == "titanic.csv" else [])  # "alive" repeats the target
    resubstitution = fw.evaluate(file, target, test=file, duplicates="ignore")
    assert resubstitution.rows == row_count
    assert resubstitution.split_errors.sum() == training_error_count
    assert not [warning for warning in resubstitution.warnings if "identifier" in warning or "label away" in warning]
    if leave_one_out_error_count is not None:
        leave_one_out = fw.evaluate(file, target, cv=fw.LeaveOneOut(), duplicates="ignore")
        assert leave_one_out.split_errors.sum() == leave_one_out_error_count


def test_adult_test_set_error_count(data):
    result = fw.evaluate(data / "adult.data", test=data / "adult-test.csv")
    assert result.split_errors[0] == 2767
    assert result.split_sizes[0] == 16281
