"""Two things in a column that make an error mislead: rows that belong together, and a code for a missing value."""

import re
from collections.abc import Iterator

import numpy as np

from .._errors import format_list
from .columns import factorize
from .containers import is_sparse
from .encoding import EncodedFeatures
from .labels import Labels, agreement
from .numerals import MARKER
from .schema import CATEGORICAL, GAUSSIAN, Schema

_ENTITY_NAME = re.compile(
    r"(?i:(^|[\W_])(id|pid|uid|mrn|patient|subj|subject|participant|person|user|customer|client|account|household|family|speaker|"
    r"author|student|animal|device|session|group|cluster)([\W_]?(id|no|nr|num|number|code|key|name))?$)|[a-z]I[dD]$"
)
_FEWEST_GROUPS, _FEWEST_UNNAMED_GROUPS = 8, 20
_ALIKE_IF_NAMED, _ALIKE_IF_UNNAMED = 0.2, 0.8  # the target's correlation within a value
_MOST_SUSPECTS, _MOST_CELLS, _TYPICAL_ROWS = 20, 2**15, 16
_MOST_UNNAMED, _PROBED_ROWS = 4, 64
_FAR_IN_QUARTILES, _GAP_IN_RANGES = 12, 2
_MOST_ROWS = 2**11
_SCRAMBLE = np.uint32(2654435761)
_NINES = np.array([sign * (10.0**digits - 1) for sign in (-1, 1) for digits in range(2, 10)])


def is_entity_name(name: object) -> bool:
    return _ENTITY_NAME.search(str(name)) is not None


def group_like_columns(sample: EncodedFeatures, first: np.ndarray | None, target: Labels | np.ndarray) -> list[int]:
    """Columns with many values, such as patients, whose rows have like targets. `first` is the first rows' numbers."""
    schema, found = sample.schema, []
    if not schema.levels and (first is None or not (first[0] == np.floor(first[0])).any()):
        return []
    levels = np.diff(schema.first_codes) - 1
    suspects = {
        int(schema.positions[CATEGORICAL][j]): j
        for j in np.flatnonzero((levels >= _FEWEST_GROUPS) & (3 * levels <= 2 * sample.size))
    }
    numbered = [] if first is None else _numbered_suspects(schema, first)
    for position in [*suspects, *numbered][:_MOST_SUSPECTS]:
        is_named = is_entity_name(schema.name(position))
        if position in suspects:
            j = suspects[position]
            if not is_named and levels[j] < _FEWEST_UNNAMED_GROUPS:
                continue
            codes = sample.codes[:, j].astype(np.intp) - schema.first_codes[j] - 1
        else:
            assert first is not None
            column = first[:, np.searchsorted(schema.positions[GAUSSIAN], position)]
            codes = factorize(whole_column(sample, position) if is_named else column).codes
            # In a measurement, neighbouring values have like targets too.
            if not is_named and (
                codes.max() < _FEWEST_UNNAMED_GROUPS
                or _alike(codes, target) <= _ALIKE_IF_UNNAMED
                or _alike(codes, target, across=True) > 0.5
            ):
                continue
        least = _ALIKE_IF_NAMED if is_named else _ALIKE_IF_UNNAMED
        if codes.max() + 1 >= _FEWEST_GROUPS and _alike(codes, target) > least:
            found.append(position)
    return found


def whole_number_columns(first: np.ndarray) -> np.ndarray:
    """Those that start with whole numbers."""
    return (first[:4] == np.floor(first[:4])).all(0).nonzero()[0]


def _numbered_suspects(schema: Schema, first: np.ndarray) -> list[int]:
    """The Gaussian columns that may number groups."""
    if not len(whole := whole_number_columns(first)):
        return []
    with np.errstate(invalid="ignore"):
        ranges = np.ptp(first[:: len(first) // _PROBED_ROWS | 1, whole].astype(np.float64), axis=0)
    starts_with_a_run = (first[1:3, whole] == first[0, whole]).all(0) & (first[0, whole] != 0)
    positions = schema.positions[GAUSSIAN][whole]
    named = [j for j in positions.tolist() if is_entity_name(schema.name(j))] if schema.names else []
    unnamed = positions[(ranges >= _FEWEST_UNNAMED_GROUPS - 1) | starts_with_a_run][:_MOST_UNNAMED]
    return list(dict.fromkeys([*named, *unnamed.tolist()]))


@np.errstate(all="ignore")
def _alike(codes: np.ndarray, target: Labels | np.ndarray, across: bool = False) -> float:
    """The correlation between the targets of a row and of the next with its code, or `across` to the next code.

    It is 0 if too few rows have such a neighbour.
    """
    rows = slice(None, None, 1 + len(codes) // max(_MOST_ROWS, 8 * int(codes.max())))
    codes = codes[rows].astype(np.int64)
    # Within a code the rows are scrambled, since the table may be sorted by its target.
    order = np.argsort((codes << 32) + np.arange(len(codes), dtype=np.uint32) * _SCRAMBLE)
    paired = ((codes[order[1:]] == codes[order[:-1]]) != across) & (codes[order[1:]] >= 0)
    values = (target.codes if isinstance(target, Labels) else target)[rows]
    now, then = values[order[:-1][paired]], values[order[1:][paired]]
    if len(now) < max(0 if across else len(order) // 4, 16):
        return 0.0
    if isinstance(target, Labels):
        alike = agreement(now, then)
    else:
        alike = float(1 - np.mean((now - then) ** 2) / (2 * now.var()))
    return alike if across or alike > 3 / np.sqrt(len(now)) else 0.0


def whole_column(sample: EncodedFeatures, position: int) -> np.ndarray:
    column = sample.numbers(np.array([position]), slice(0, sample.size), any_order=True)
    return (column.toarray() if is_sparse(column) else column)[:, 0].astype(np.float64)


@np.errstate(all="ignore")
def far_value_warnings(sample: EncodedFeatures) -> Iterator[str]:
    """Of a value that repeats far outside its column, as 9999 does where it stands for "not measured"."""
    positions = sample.schema.positions[GAUSSIAN]
    step = 1 + sample.size // max(_MOST_CELLS // len(positions), _TYPICAL_ROWS)
    rows = slice(0, sample.size) if step == 1 else np.arange(0, sample.size, step)
    numbers = sample.measurements(rows, any_order=True).T.astype(np.float64, order="C")
    # The spread on the other side of the median is not stretched by the value itself, however often it occurs.
    typical = np.sort(numbers[:, :: max(1, numbers.shape[1] // _TYPICAL_ROWS)]).T
    low, middle, high = typical[len(typical) // 8], typical[len(typical) // 2], typical[len(typical) * 3 // 4]
    least, most = np.fmin.reduce(numbers, 1), np.fmax.reduce(numbers, 1)
    reach = np.minimum(
        _FAR_IN_QUARTILES * (high - middle) + least - middle, _FAR_IN_QUARTILES * (middle - low) + middle - most
    )
    suspects = (~(reach >= 0) | (least == MARKER) | (most == 9999)).nonzero()[0]
    found = [
        (j, value) for j in suspects[:_MOST_SUSPECTS].tolist() for value in _far_values(numbers[j], least[j], most[j])
    ]
    for value in list(dict.fromkeys(value for _, value in found))[:3]:
        names = [sample.schema.name(positions[j]) for j, own in found if own == value]
        yield (
            f"{value:g} repeats far outside the other values of {format_list(names)}. If it means a missing cell, make "
            f"it one, as `File(path, missing={value:.15g})` does."
        )


def _far_values(column: np.ndarray, least: float, most: float) -> Iterator[float]:
    for value in float(least), float(most):
        if 2 <= np.count_nonzero(is_value := column == value) <= len(column) / 2 and value:
            others = column[~is_value]
            low, high = float(np.fmin.reduce(others)), float(np.fmax.reduce(others))
            ranges = 1 / _GAP_IN_RANGES if value in _NINES else _GAP_IN_RANGES
            if max(low - value, value - high) > ranges * (high - low) > 0 and len(np.unique(others[:1000])) > 4:
                yield value
