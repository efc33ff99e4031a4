import csv
import gzip
import io
import math
import random

import pytest

from foldwise import File, InputError
from foldwise._data.files import csv as csv_file
from foldwise._data.files import text
from foldwise._data.inputs import open_table

from .cells import as_dict, contents

PLAIN = "size,city,label\n1.5,Zürich,yes\n-2,Oslo,no\n?,Zürich,no\n1234.25,NA,yes\n"
EXPECTED = {
    "size": [1.5, -2, None, 1234.25],
    "city": ["Zürich", "Oslo", "Zürich", None],
    "label": ["yes", "no", "no", "yes"],
}
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")


@pytest.fixture
def streamed(monkeypatch):
    """Treat every file as too large to hold."""
    monkeypatch.setattr(csv_file, "_BLOCK_CHARACTERS", 2**12)
    monkeypatch.setattr(text, "_HELD_CELLS", 0)


SAVED_AS = [
    (PLAIN, "CSV, comma-separated, UTF-8, with a header"),
    (PLAIN.replace(",", "\t"), "tab-separated"),
    (PLAIN.replace(",", "   "), "space-separated"),
    (PLAIN.replace(",", " | "), "pipe-separated"),
    (PLAIN.replace(",", " , "), "comma-separated"),
    (PLAIN.replace(",Oslo", ',  "Oslo" '), "comma-separated"),
    (PLAIN.replace("\n", "\r"), "comma-separated"),
    (PLAIN.replace("\n", "\r\n", 2), "comma-separated"),
    (PLAIN.replace("\n", ",\n"), "comma-separated"),
    (PLAIN.replace("ü", "u\u0308", 1), "UTF-8"),
    (PLAIN.replace("1234.25", '"$1,234.25"').replace("-2", "(2)").replace("?", "-"), "comma-separated"),
    (EUROPEAN, "semicolon-separated, decimal comma"),
    (EUROPEAN.replace("1234", "1.234"), "decimal comma"),
    (PLAIN.replace("1.5", '"1,5"').replace("1234.25", '"1234,25"'), "comma-separated, decimal comma"),
    (EUROPEAN.encode("cp1252"), "Windows-1252"),
    (PLAIN.encode("utf-8-sig"), "UTF-8"),
    (PLAIN.encode("utf-16"), "UTF-16"),
    (gzip.compress(PLAIN.encode()), "gzip"),
    ("Sales report\n\n" + PLAIN, "2 lines skipped"),
    ("Sales report,,\n,,\n" + PLAIN, "2 lines skipped"),
    ("Author,Ann\nDate,2020\n" + PLAIN, "2 lines skipped"),
    ("# one, two, three\n# four\n" + PLAIN, "2 lines skipped"),
    ("sep=;\n" + EUROPEAN, "1 line skipped"),
    (PLAIN.replace("no\n", "no\n,,\n"), "2 empty rows"),
    (PLAIN.replace("-2", "size,city,label\n-2"), "1 repeated header"),
    ("".join(f"{i or ''},{line}\n" for i, line in enumerate(PLAIN.split())), "row numbers left out"),
    ("".join(f"{i},{line}\n" for i, line in enumerate(PLAIN.split()))[2:], "row numbers left out"),
]


@pytest.mark.parametrize(("content", "described"), SAVED_AS, ids=range(len(SAVED_AS)))
def test_ways_of_saving(saved, content, described):
    table = open_table(saved(content))
    assert as_dict(table.read()) == EXPECTED
    assert described in table.description


@pytest.mark.parametrize(
    ("content", "header"),
    [
        ("1,2,a\n3,4,b\n", False),
        ("a,x\nb,y\na,y\n", False),
        ("colour,shape\na,x\nb,y\na,y\n", True),
        ("2024-01-05,ann\n2024-01-06,bob\n", False),
        ("0,1,2\n0.5,0.1,1\n0.7,0.3,0\n", True),
        ("0,1,2\n0,1,1\n1,0,2\n", False),
        ("name,2019,2020\nann,5,6\nbob,7,8\n", True),
        ("text,spam\n3,spam\n4,ham\n", True),
        ("?,1.5,a\n2,0.5,a\n", False),
        ("city\nNew York\nLos Angeles\nSan Jose\n", True),
    ],
)
def test_header_guess(saved, content, header):
    table = open_table(saved(content))
    assert (table.has_header, table.rows) == (header, content.count("\n") - header)


def test_options_override_guesses(saved):
    path = saved("7:7\nЖ:1,500\nNA:-999\n", encoding="cp1251")
    file = File(path, separator=":", decimal=",", encoding="cp1251", header=False, skip=1, missing=-999, keep="NA")
    assert contents(file) == {"column1": ["Ж", "NA"], "column2": [1.5, None]}


def test_a_row_of_missing_cells_is_a_row(saved):
    assert contents(saved("x,y\n1,a\n?,?\n")) == {"x": [1, None], "y": ["a", None]}


@pytest.mark.parametrize("row", ["3", "3,b,extra", '"3,b'])
def test_ragged_row_has_its_line_number(saved, row):
    with pytest.raises(InputError, match=r"Line 7 of table\.csv has"):
        open_table(saved(f'Title\nx,y\n1,"two\nlines"\n\n2,a\n{row}\n4,a\n5,b\n'))


@pytest.mark.parametrize("first", ["1", "1,a"])
def test_a_short_first_row_is_no_title_or_header(saved, first):
    with pytest.raises(InputError, match="cells"):
        open_table(saved(first + "\n2,b,k\n3,c,k\n4,c,k\n"))


@pytest.mark.parametrize("header", ['x,"y', 'x,"y"z'])
def test_a_stray_quote_in_the_header_loses_no_rows(saved, header):
    assert contents(saved(header + '\n1,"a"\n2,b\n'))["x"] == [1, 2]


def test_stray_quotes_swallow_no_rows(saved):
    assert contents(saved('x,y\n1,"a\n2,b\n3,"c\n4,5" nail\n'))["y"] == ["a", "b", "c", '5" nail']


def test_stray_words_are_refused_only_when_read_as_numbers(saved):
    path = saved("x,y\n" + "".join(f"{i}.5,a\n" for i in range(30_000)) + "unknown,b\n")
    table = open_table(path)
    assert (table.columns_with_words, table.columns_with_stray_words) == ({"x", "y"}, {"x"})
    with pytest.raises(InputError, match=r"'x'.*'unknown'.*missing="):
        table.read()
    assert len(table.read(["y"])) == 30_001
    assert as_dict(table.read(text=["x"]))["x"][-2:] == ["29999.5", "unknown"]
    assert contents(File(path, missing=["unknown"]))["x"][-2:] == [29999.5, None]


def test_levels_that_look_like_numbers(saved):
    path = saved("doors,zip,cell,flag\n2,01,1_12,T\n5more,1,11_2,F\n")
    assert contents(path, text=["zip"]) == {
        "doors": ["2", "5more"],
        "zip": ["01", "1"],
        "cell": ["1_12", "11_2"],
        "flag": ["T", "F"],
    }


def test_long_identifiers_stay_distinct(saved):
    big = 1234567890123456789
    path = saved(f"id,gappy,huge,x\n{big},{big},{big}01,inf\n{big + 1},,{big}02,1e30\n")
    assert contents(path) == {
        "id": [big, big + 1],
        "gappy": [str(big), None],
        "huge": [f"{big}01", f"{big}02"],
        "x": [math.inf, 1e30],
    }


def test_thousands_or_fraction(saved):
    assert contents(saved('x,y\n"1,234",a\n5,b\n'))["x"] == [1234, 5]
    assert contents(saved("x;y\n1,234;a\n5;b\n"))["x"] == [1.234, 5]
    assert contents(saved("x;y\n1.234;0,5\n5;1\n"))["x"] == [1234, 5]
    with pytest.raises(InputError, match=r"'1\.234' could be thousands"):
        contents(saved("x;y\n1.234;a\n5;b\n"))


def test_warnings(saved):
    assert "for a title" in open_table(saved("Title\n1,a\n2,a\n")).warnings[0]
    assert "totals" in open_table(saved("shop,x\na,1\nb,2\nTotal,3\n")).warnings[0]
    tickets = "".join(f"{i},a\nPC {i},b\n" for i in range(20))
    assert "'ticket'" in open_table(saved("ticket,y\n" + tickets)).warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_last_row_can_change_every_guess(saved, streamed, encoding):
    path = saved("a;b;c;d\n" + "1;;1;x\n" * 30_000 + "2,5;word;low;é\n", encoding=encoding)
    table = open_table(path)
    assert table.columns_with_words == {"b", "c", "d"}
    first, *_, last = map(as_dict, table.batches(10_000))
    assert [column[0] for column in first.values()] == [1, None, "1", "x"]
    assert last == {"a": [2.5], "b": ["word"], "c": ["low"], "d": ["é"]}


def test_quoted_lines_and_late_spellings_cross_blocks(saved, streamed):
    table = contents(saved("x;note\n" + '1.5;"one\ntwo\nthree"\n' * 3000 + '$2;5" nail\n' + "3;z\n" * 2000))
    assert table == {
        "x": [1.5] * 3000 + [2] + [3] * 2000,
        "note": ["one\ntwo\nthree"] * 3000 + ['5" nail'] + ["z"] * 2000,
    }
    late = contents(saved("x;y\n" + "1;a\n" * 30_000 + "1.234;a\n" * 3000 + "2,5;b\n"))["x"]
    assert late[-2:] == [1234, 2.5]


def test_a_cell_too_many_is_refused_even_if_it_is_a_missing_word(saved):
    with pytest.raises(InputError, match=r"Line 3 .* 4 cells"):
        open_table(saved("name,city,y\nAnn,Oslo,c1\nSmith,John,c1,NA\nBob,Rome,c2\n"))


def test_gzip_with_a_wrong_checksum_is_refused(saved):
    packed = bytearray(gzip.compress(PLAIN.encode()))
    packed[-6] ^= 1
    with pytest.raises(InputError, match="damaged"):
        open_table(saved(bytes(packed)))


def test_an_accent_past_what_is_detected_names_the_option(saved, monkeypatch):
    monkeypatch.setattr(text, "_DETECTED_BYTES", 1000)
    path = saved("x,y\n" + "1,a\n" * 50_000 + "2,é\n", encoding="cp1252")
    with pytest.raises(InputError, match="encoding="):
        open_table(path)
    assert contents(File(path, encoding="cp1252"))["y"][-1] == "é"


def test_a_late_ragged_row(saved, streamed):
    with pytest.raises(InputError, match="Line 30002 "):
        open_table(saved("x,y\n" + "1,a\n" * 30_000 + "2\n3,b\n"))


@pytest.mark.parametrize("size", [1, 2048, 3000, 10**6])
def test_batches_are_exact_and_repeatable(saved, streamed, size):
    rows = min(5000, 20 * size)
    table = open_table(saved("x,y\n" + "".join(f"{i},v{i // 7}\n" for i in range(rows))))
    for _ in range(2):
        batches = [as_dict(batch) for batch in table.batches(size, ["y", "x"])]
        assert {len(batch["x"]) for batch in batches[:-1]} <= {size}
        assert [x for batch in batches for x in batch["x"]] == list(range(rows))
        assert [y for batch in batches for y in batch["y"]] == [f"v{i // 7}" for i in range(rows)]


def test_names_are_never_read_as_syntax(saved):
    name = "a'); DROP TABLE t; --\"$path"
    path = saved('"' + name.replace('"', '""') + "\",COLUMNS(*)\n1,it's\n2,x\n")
    assert contents(File(path, missing=["it's"])) == {name: [1, 2], "COLUMNS(*)": [None, "x"]}


@pytest.mark.parametrize("width", range(1, 12))
def test_line_breaks_in_cells_survive_wherever_the_file_is_cut(saved, width):
    cell = "a\r\n" + "b" * width
    frame = open_table(saved("y,p\r\n" + f'"{cell}","{cell}"\r\n' * 100_000)).read()
    assert [column.values.tolist() for column in frame.columns] == [[cell], [cell]]


def test_any_one_character_can_separate(saved):
    assert as_dict(open_table(File(saved(PLAIN.replace(",", "§")), separator="§")).read()) == EXPECTED


def test_a_very_long_cell(saved):
    assert len(contents(saved("x,y\n1," + "a" * 3_000_000 + "\n2,b\n"))["y"][0]) == 3_000_000


@pytest.mark.parametrize("seed", range(40))
def test_fuzz_round_trip(saved, seed):
    pick = random.Random(seed)
    separator, rows = pick.choice(",;\t|"), pick.randint(3, 30)
    words = ["a", "b c", "x,y", "p;q", 'say "hi"', "two\nlines", "é", "it's", "#1", "back\\", None]
    table = {"value": [round(pick.uniform(-99, 99), 2) for _ in range(rows)]}
    for j in range(pick.randint(1, 4)):
        choices = pick.choice([words, [0, 7, -0.25, 1e-7, None]])
        table[f"name {j}"] = [choices[0]] + [pick.choice(choices) for _ in range(rows - 1)]
    stream, gap, mark = io.StringIO(), pick.choice(["", "?", "NA"]), pick.choice(".,")
    quoting = pick.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(stream, delimiter=separator, quoting=quoting, lineterminator=pick.choice(["\n", "\r\n"]))
    writer.writerow(table)
    for row in zip(*table.values(), strict=True):
        writer.writerow(gap if cell is None else str(cell).replace(".", mark) for cell in row)
    title = pick.choice(["", "", "A title\n"])
    assert contents(saved(title + stream.getvalue(), encoding=pick.choice(["utf-8", "utf-16", "cp1252"]))) == table


@pytest.mark.parametrize("seed", range(40))
def test_fuzz_damage(saved, seed):
    """A damaged file is refused in one line, or gives each of its lines as a row."""
    pick = random.Random(seed)
    lines = [f"{i}.5,{pick.choice('ab')},{pick.choice('xy')}" for i in range(12)]
    row, place = pick.randrange(1, 12), pick.randrange(7)
    lines[row] = lines[row][:place] + pick.choice('",;\t\0\\é ') + lines[row][place + pick.randrange(2) :]
    try:
        outcome = len(open_table(saved("\n".join(["size,kind,label", *lines]))).read())
    except InputError as refusal:
        outcome = str(refusal)
    assert outcome == 12 or (isinstance(outcome, str) and outcome.isprintable())
