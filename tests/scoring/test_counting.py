from collections import Counter

import numpy as np
import pytest

from foldwise._data.columns import Frame
from foldwise._scoring.counting import distinct_rows


@pytest.mark.parametrize(
    ("dtype", "late", "is_counted"),
    [
        *((dtype, late, True) for dtype in ("int8", "int32", "int64", "float64") for late in (-128, -3, -2, 2, 3, 127)),
        *(("int64", late, False) for late in (-(2**63), -(2**32), 2**32, 2**63 - 1)),
        *(("float64", late, False) for late in (0.5, 2.0**32, np.inf, -np.inf)),
    ],
)
def test_a_late_value_is_counted_as_itself_or_not_at_all(dtype, late, is_counted):
    first, second = np.random.default_rng(0).integers(-2, 3, (2, 5001)).astype(dtype)
    second[4000] = late
    found = distinct_rows(Frame(("first", "second"), (first, second)))
    assert (found is not None) == is_counted
    if found:
        rows, counts = found
        assert dict(zip(zip(*rows.columns, strict=True), counts, strict=True)) == Counter(
            zip(first, second, strict=True)
        )
