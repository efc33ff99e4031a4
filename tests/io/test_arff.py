import random

import arff
import pytest

from foldwise import InputError
from foldwise._data.inputs import open_table

from .cells import contents

HEADER = """% A comment, with 'one quote
@RELATION\tsome relation
@attribute\t'the size'\tinteger [1,10] % trailing
@attribute grade{1, 2 , 'a b', NA, '5%'}
@attribute day date "yyyy-MM-dd"
@data
"""


def test_what_weka_allows(saved):
    path = saved(HEADER + "1.5,1,2020-01-01\n\n% note\n?, 'a b',? % why\n2,NA,?\n3,'5%',?\n", "a.arff")
    assert contents(path) == {
        "the size": [1.5, None, 2, 3],
        "grade": ["1", "a b", "NA", "5%"],
        "day": ["2020-01-01", None, None, None],
    }
    assert contents(path, text=["the size"])["the size"] == ["1.5", None, "2", "3"]


def test_an_omitted_sparse_cell_is_zero_or_the_first_level(saved):
    path = saved("@relation r\n@attribute x real\n@attribute y {b,a}\n@data\n{0 2}\n{1 a}\n{}\n{1 ?}\n", "a.arff")
    assert contents(path) == {"x": [2, 0, 0, 0], "y": ["b", "a", "b", None]}
    assert open_table(path).description == "sparse ARFF, UTF-8"


def test_long_identifiers_stay_distinct(saved):
    path = saved(f"@relation r\n@attribute id numeric\n@data\n{2**60}\n{2**60 + 1}\n", "a.arff")
    assert contents(path) == {"id": [2**60, 2**60 + 1]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "1,1,?\n1,2\n", "Line 8 .* one value for each"),
        (HEADER + "1,3,?\n", "Line 7 .* does not declare"),
        (HEADER + "big,1,?\n", "'the size'.*'big'"),
        (HEADER, "no rows"),
        ("@attribute bag relational\n", "Line 1 .* unknown type"),
        ("@attribute x {" + "a," * 99 + "b c}\n", "Line 1 .*quote any with blanks"),
        ("x,y\n1,2\n", "not valid ARFF"),
    ],
)
def test_refusals(saved, content, message):
    with pytest.raises(InputError, match=message):
        contents(saved(content, "a.arff"))


@pytest.mark.parametrize("seed", range(60))
def test_fuzz(saved, seed):
    """What liac-arff writes reads back. With one character changed, it reads or is refused in one line."""
    pick = random.Random(seed)
    levels = ["a", "b c", "x,y", "it's", "50%", "é"]
    table = {
        "a number": [pick.choice([pick.random(), 3, None]) for _ in range(9)],
        "level": [pick.choice([*levels, None]) for _ in range(9)],
    }
    attributes = [("a number", "REAL"), ("level", levels)]
    text = arff.dumps({"relation": "r", "attributes": attributes, "data": list(zip(*table.values(), strict=True))})
    assert contents(saved(text, "a.arff")) == table
    place = pick.randrange(len(text))
    try:
        outcome = len(open_table(saved(text[:place] + pick.choice("',{}%\\@\t") + text[place + 1 :], "a.arff")).read())
    except InputError as refusal:
        outcome = str(refusal)
    assert outcome in (8, 9) or (isinstance(outcome, str) and outcome.isprintable())
