"""Which lines of a file are rows."""

import gzip
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foldwise as fw
from tests.cases.common import evaluate, kinds, means, noise, said, saved

ARFF = "@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n"


def sales(rows=30):
    actual, miss = np.random.default_rng(0).normal([[100], [0]], [[20], [10]], (2, rows)).round()
    return pd.DataFrame({"shop": [f"shop {i}" for i in range(rows)], "actual": actual, "forecast": actual + miss})


def with_last_row(table, *cells):
    return saved(table.to_csv(index=False) + ",".join(map(str, cells)) + "\n")


def squared(path, **options):
    return fw.score("actual", "forecast", data=path, loss="squared", **options)


@pytest.mark.parametrize(("separator", "between"), [("\t", 1), (",", 1), (",", 199)])
def test_two_stray_quotes_do_not_swallow_the_rows_between_them(separator, between):
    text = 'y,p,note\na,a,"it opens\n' + "a,b,plain\n" * between + 'b,a,screen of 12"\nb,b,end\n'
    with suppress(fw.InputError):
        result = fw.score("y", "p", data=saved(text.replace(",", separator)))
        assert (result.n, result.error) == (between + 3, pytest.approx((between + 1) / (between + 3)))


def test_a_quoted_cell_may_still_hold_lines():
    result = fw.score("y", "p", data=saved('y,p,note\na,a,"Dear Sir,\nit broke.\nYours"\na,b,plain\nb,b,end\nb,a,x\n'))
    assert (result.n, result.error) == (4, 0.5)


@pytest.mark.parametrize("label", ["Total", "Gesamt", "合計", ""])
@pytest.mark.parametrize("summary", ["sum", "mean"])
def test_a_last_row_of_sums_or_means_is_left_out(label, summary):
    table = sales()
    path = with_last_row(table, label, *table[["actual", "forecast"]].agg(summary).round(2))
    result = squared(path)
    assert (result.n, result.error) == (30, pytest.approx(((table.actual - table.forecast) ** 2).mean()))
    assert result.warnings
    assert squared(path, guess=False).n == 31


@pytest.mark.parametrize("large", [False, True])
def test_a_totals_row_is_no_class(large, request):
    if large:
        request.getfixturevalue("streamed")
    result = evaluate(with_last_row(noise(), *noise().drop(columns="y").sum().round(4), "Summe"))
    assert (result.rows, result.classes.tolist()) == (120, ["no", "yes"])


def test_sums_under_few_rows_or_in_one_column_are_data():
    assert squared(with_last_row(sales(5), "rest", *sales(5)[["actual", "forecast"]].sum())).n == 6
    assert squared(with_last_row(sales(), "rest", sales().actual.sum(), 17)).n == 31


@pytest.mark.parametrize(("low", "high", "label"), [(10, 30, "pass"), (-1, 1, "unclear")])
def test_the_centre_point_of_an_experiment_is_data(low, high, label):
    design = pd.DataFrame({"heat": [low, high] * 8, "time": [low, low, high, high] * 4, "y": ["pass", "fail"] * 8})
    assert evaluate(with_last_row(design, (low + high) // 2, (low + high) // 2, label)).rows == 17


@pytest.mark.parametrize(("row", "line"), [("Smith,John,c1,NA\n", 2), ("Smith,John,c1,NA\n", 22), ('Smith,c1,"ye', 22)])
def test_a_shifted_or_cut_off_row_is_refused_with_its_line(row, line):
    lines = ["name,city,y\n", *['Ann,c1,"yes"\n', 'Bob,c2,"no"\n'] * 10]
    lines.insert(line - 1, row)
    with pytest.raises(fw.InputError, match=rf"[Ll]ine {line}\b"):
        evaluate(saved("".join(lines)))


HEADINGS = {
    "units": ("heat,mass,size,y\n°C,kg,cm,\n", ["unit", "second"]),
    "groups": ("measured,,,outcome\nheat,mass,size,y\n", ["skip"]),
    "a trailing comma": ("heat,mass,size,y,\n", ["trailing", "ends with", "ends in"]),
}


@pytest.mark.parametrize(("heading", "remedies"), HEADINGS.values(), ids=HEADINGS)
def test_an_odd_header_is_read_or_gets_the_right_remedy(heading, remedies):
    try:
        result = evaluate(saved(heading + noise().to_csv(index=False, header=False)), None)
    except fw.InputError as refusal:
        result = str(refusal)
    if isinstance(result, str):
        assert any(remedy in result for remedy in remedies)
    else:
        assert (result.rows, list(kinds(result).values())) == (120, ["gaussian"] * 3)


@pytest.mark.parametrize("row", ["{},{},", "{}\t{}", "{},\t{}", "{},{},{{1}}"])
def test_arff_rows_as_weka_takes_them(row):
    text = ARFF + "".join(row.format(x, "ab"[x > 2]) + "\n" for x in range(5))
    model = fw.NaiveBayes().fit(saved(text, "table.arff"))
    assert (model.class_count_.tolist(), means(model)) == ([3, 2], pytest.approx([1, 3.5]))


@pytest.mark.parametrize("heavy", ["0,a,{2}", "{1 a}, {2}"])
def test_braces_after_an_arff_row_are_its_weight(heavy):
    path = saved(ARFF + f"{heavy}\n3,a\n7,b\n9,b,{{0.5}}\n" * 5, "table.arff")
    model = fw.NaiveBayes().fit(path)
    assert (model.class_count_.tolist(), means(model)[0]) == ([15, 7.5], pytest.approx(1))
    assert said(evaluate(path), "weight")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_gzip_file_with_a_bad_checksum_is_refused(encoding):
    packed = bytearray(gzip.compress(("y,p\ncafé,café\n" + "a,b\nb,b\n" * 5000).encode(encoding)))
    packed[-8] ^= 0xFF
    Path("log.csv.gz").write_bytes(packed)
    with pytest.raises(fw.InputError, match=r"log\.csv\.gz"):
        fw.score("y", "p", data="log.csv.gz")
