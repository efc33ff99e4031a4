"""Numbers held as text, dates, markers of a missing cell, and row numbers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import foldwise as fw
from tests.cases.common import beside, evaluate, kinds, means, noise, said, saved, signal

DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(1).integers(365, size=120), "D"))
DATE_FORMS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ"]
UNCLEAR_DAYS = pd.Series([pd.Timestamp(2024, 1 + i * 5 % 12, 1 + i % 11) for i in range(120)])


def dated(when):
    return pd.DataFrame({"when": when, "y": np.where(DAYS.dt.month > 5, "late", "early")})


def learnt(source):
    model = fw.NaiveBayes().fit(source, "y")
    assert model.kinds_ == ["gaussian"]
    return means(model)


def missing_cells(source, **options):
    return evaluate(source, **options).to_dict()["missing_cells"]


def with_marker(marker, table=None):
    table = signal() if table is None else table
    return table.assign(mass=table.mass.mask(table.index.isin([3, 40, 77]), marker))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_measurements_held_as_strings_are_numbers(frame):
    result = evaluate(frame(with_marker(" ", signal().astype(str))))
    assert set(kinds(result).values()) == {"gaussian"}
    assert result.confusion.tolist() == evaluate(with_marker(np.nan)).confusion.tolist()
    assert not said(result, "identifier")


@pytest.mark.parametrize("dtype", [str, object])
def test_an_array_of_strings_is_numbers(dtype):
    X, y = signal().drop(columns="y").to_numpy(), signal().y.to_numpy()
    assert evaluate(X.astype(str).astype(dtype), y).error == evaluate(X, y).error


def test_telco_as_pandas_reads_it_is_as_the_file(data):
    from_frame, from_file = (evaluate(X, "Churn") for X in (pd.read_csv(data / "telco.csv"), data / "telco.csv"))
    assert kinds(from_frame)["TotalCharges"] == "gaussian"
    assert from_frame.error == from_file.error


def test_a_few_whole_numbers_and_declared_categories_stay_levels():
    table = beside(noise(), grade=list("0123456789") * 12, dose=noise().heat.round(1).astype(str).astype("category"))
    assert [kinds(evaluate(table))[name] for name in ("grade", "dose")] == ["categorical"] * 2


@pytest.mark.parametrize("form", DATE_FORMS)
def test_a_date_is_one_number_in_every_spelling(form):
    table = dated(DAYS.dt.strftime(form))
    assert learnt(saved(table)) == learnt(table) == pytest.approx(learnt(dated(DAYS)), rel=1e-12)


def test_a_date_is_that_number_in_every_type():
    dated(DAYS.dt.date).to_parquet("days.parquet")
    others = "days.parquet", dated(DAYS.dt.date), dated(DAYS.dt.as_unit("ms")), pl.from_pandas(dated(DAYS))
    assert [learnt(source) for source in others] == [pytest.approx(learnt(dated(DAYS)), rel=1e-12)] * 4


def test_a_time_is_one_number_in_every_spelling():
    moments = DAYS + pd.to_timedelta(np.arange(120) * 11, "min")
    clock = [learnt(saved(dated(moments.dt.strftime(form)))) for form in ("%H:%M:%S", "%H:%M", "%I:%M %p")]
    assert clock[0] == clock[1] == clock[2]
    local = moments.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin").map(pd.Timestamp.isoformat)
    assert learnt(saved(dated(local))) == pytest.approx(learnt(dated(moments)), rel=1e-12)


def test_dotted_dates_are_day_first():
    assert learnt(saved(dated(UNCLEAR_DAYS.dt.strftime("%d.%m.%Y")))) == pytest.approx(learnt(dated(UNCLEAR_DAYS)))


@pytest.mark.parametrize(("form", "day_first"), [("%d/%m/%Y", True), ("%m/%d/%Y", False)])
def test_day_and_month_that_cannot_be_told_apart_need_the_option(form, day_first):
    table = dated(UNCLEAR_DAYS.dt.strftime(form))
    with pytest.raises(fw.InputError, match="day_first"):
        evaluate(saved(table))
    assert learnt(fw.File(saved(table), day_first=day_first)) == pytest.approx(learnt(dated(UNCLEAR_DAYS)))
    assert kinds(result := evaluate(table)) == {"when": "categorical"}
    assert said(result, "when")


def test_versions_and_fractions_are_no_dates():
    table = beside(noise(), version=["1.2.3", "1.10.4", "2.1.0"] * 40, bore=["1/2", "3/4", "5/8"] * 40)
    assert [kinds(evaluate(saved(table)))[name] for name in ("version", "bore")] == ["categorical"] * 2


@pytest.mark.parametrize(("given", "written"), [(-999, "-999.0"), ("-99.90", "-99.9"), (9999.0, "9999")])
def test_a_named_marker_is_found_by_its_value(given, written):
    table = with_marker(written, signal().assign(mass=signal().mass - 50).astype(str))
    assert missing_cells(fw.File(saved(table), missing=[given])) == 3


def test_a_named_marker_is_found_in_single_precision():
    with_marker(-999.9).astype({"mass": "float32"}).to_parquet("table.parquet")
    assert missing_cells(fw.File("table.parquet", missing=[-999.9])) == 3


def test_minus_999_among_positive_numbers_in_a_file_is_missing():
    with_marker(-999).to_parquet("table.parquet")
    for path in saved(with_marker(-999)), "table.parquet":
        assert missing_cells(path) == 3
        assert said(evaluate(path), "mass", "-999")
        assert missing_cells(path, guess=False) == missing_cells(fw.File(path, guess=False)) == 0


def test_penguins_with_minus_999_for_their_missing_measurements(data):
    table = pd.read_csv(data / "penguins.csv")
    result = evaluate(saved(table.fillna(dict.fromkeys(table.columns[2:6], -999))), "species")
    assert result.error == evaluate(table, "species").error < 0.05


def test_minus_999_in_a_balance_or_a_frame_is_a_number():
    balance = with_marker(-999, signal().assign(mass=(400 * (signal().mass - 50)).round()))
    assert missing_cells(saved(balance)) == missing_cells(with_marker(-999)) == 0


@pytest.mark.parametrize("marker", [9999, -9999, 999999])
def test_another_repeated_value_far_outside_its_column_is_named(marker):
    result = evaluate(saved(with_marker(marker)))
    assert result.to_dict()["missing_cells"] == 0
    assert any("mass" in warning and str(marker) in warning.replace(",", "") for warning in result.warnings)


@pytest.mark.parametrize("first", [0, 1])
def test_a_row_number_is_left_out(first):
    table = noise().sort_values("y")
    path = saved(beside(table, serial=first + np.arange(120)))
    result = evaluate(path)
    assert (list(kinds(result)), result.error) == (["heat", "mass", "size"], evaluate(table).error)
    assert said(result, "serial")
    assert "serial" in kinds(evaluate(path, guess=False))


COUNTS_THAT_STAY = {
    "a year": lambda: saved(beside(noise(), count=1900 + np.arange(120))),
    "the only feature": lambda: saved(beside(noise()[["y"]], count=np.arange(120))),
    "nine rows": lambda: saved(beside(noise(9), count=np.arange(9))),
    "a rank": lambda: saved(beside(noise(), count=noise().heat.rank())),
    "a frame": lambda: beside(noise(), count=np.arange(120)),
}


@pytest.mark.parametrize("source", COUNTS_THAT_STAY.values(), ids=COUNTS_THAT_STAY)
def test_other_counts_stay(source):
    assert kinds(evaluate(source()))["count"] == "gaussian"


@pytest.mark.parametrize("cell", ["1_2", "+-1"])
@pytest.mark.parametrize("row", [1, 4990])
def test_a_cell_that_is_no_number_is_refused_wherever_it_is(cell, row):
    table = noise(5000).astype(str)
    table.loc[row, "mass"] = cell
    with pytest.raises(fw.InputError, match="mass") as refusal:
        evaluate(saved(table))
    assert cell in str(refusal.value)
