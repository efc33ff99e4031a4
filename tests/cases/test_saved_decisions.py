"""A model reads new rows as it read its training rows, before it is saved and after."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foldwise as fw
from tests.cases.common import saved, signal


@pytest.fixture(params=["fitted", "loaded"])
def fit(request):
    def fit(table, **options):
        model = fw.NaiveBayes().fit(saved(table), "y", **options)
        model.save("model.json")
        return model if request.param == "fitted" else fw.NaiveBayes.load("model.json")

    return fit


def answers(model, column, *cells):
    return model.predict_proba(saved(pd.DataFrame({column: cells, "other": "x"}), "new.csv"))[:, 0].tolist()


@pytest.mark.parametrize(("form", "expected"), [("%d/%m/%Y", ["late", "early"]), ("%m/%d/%Y", ["early", "late"])])
def test_the_order_of_day_and_month_is_kept(fit, form, expected):
    days = pd.date_range("2024-01-01", "2024-12-31", freq="5D")
    model = fit(pd.DataFrame({"day": days.strftime(form), "y": np.where(days.month > 6, "late", "early")}))
    new = pd.DataFrame({"day": ["02/11/2024", "11/02/2024"]})
    assert model.predict(saved(new, "new.csv")).tolist() == model.predict(new).tolist() == expected


def test_a_marker_that_was_missing_stays_missing_beside_negative_numbers(fit):
    table = signal()[["heat", "y"]]
    model = fit(table.assign(heat=table.heat.mask(table.index < 3, -999)))
    assert answers(model, "heat", -999, -5)[0] == pytest.approx(0.5)


@pytest.mark.parametrize(("shift", "options"), [(-55, {}), (0, {"guess": False})], ids=["a balance", "no guesses"])
def test_a_number_that_was_no_marker_does_not_become_one(fit, shift, options):
    table = signal()[["heat", "y"]]
    model = fit(table.assign(heat=(table.heat + shift).mask(table.index == 0, -999)), **options)
    assert answers(model, "heat", -999, 50)[0] != pytest.approx(0.5, abs=0.4)


def test_merged_spellings_stay_merged(fit):
    table = pd.DataFrame({"city": ["Paris", "Paris", "paris", "Rome"] * 6, "y": ["Yes", "Yes", "YES", "No"] * 6})
    model = fit(table)
    assert answers(model, "city", "paris") == answers(model, "city", "PARIS") == [pytest.approx(5 / 119)]
    model.partial_fit(saved("city,y\nparis,YES\nRome,No\n", "more.csv"), "y")
    assert (model.classes_.tolist(), model.class_count_.tolist()) == (["No", "Yes"], [7, 19])


def test_a_row_number_is_not_asked_for_and_a_feature_is_not_taken_for_one(fit):
    assert len(fit(signal().reset_index(names="serial")).predict(signal()[:5])) == 5
    new = signal().assign(heat=np.arange(120))
    model = fit(signal())
    assert model.predict(saved(new, "new.csv")).tolist() == model.predict(new).tolist()


@pytest.mark.parametrize("given", [saved, pd.DataFrame], ids=["file", "frame"])
def test_a_model_of_version_1_keeps_its_dates_and_spellings_as_levels(given):
    """It learnt from three rows each of `2024-01-05,Paris,Yes` and `2024-03-09,paris,yes`."""
    model = fw.NaiveBayes.load(Path(__file__).with_name("version-1-levels.json"))
    new = pd.DataFrame({"day": ["2024-01-05", "2024-03-09", "2024-01-06"], "city": ["Paris", "Rome", "paris"]})
    assert model.classes_.tolist() == ["Yes", "yes"]
    assert model.predict_proba(given(new))[:, 0] == pytest.approx([16 / 17, 1 / 5, 1 / 5])
