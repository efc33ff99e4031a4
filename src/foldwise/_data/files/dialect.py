"""Guess from the top of a CSV file its separator, title lines, header and decimal mark."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import accumulate, compress, islice, pairwise
from typing import Any

from ..cells import is_placeholder, trimmed
from ..numerals import MISSING_AMONG_NUMBERS, is_number, parse_both_ways, parse_number
from .file import File

# In order of preference: a file of semicolons and decimal commas also splits evenly at its commas.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma", " ": "space"}
LONGEST_ROW = 2**24
_HEAD_CHARACTERS, _HEAD_LINES, _MOST_TITLES = 2**16, 20, 100
_SURE_LEAD = 50  # cells that only one decimal mark explains, over those of the other

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    skip: int  # lines above the table
    titles: int  # those of them that hold text and were skipped by guess
    header: Row | None
    header_rows: int  # more than 1 with a row of units or of grouped headings
    header_lines: int
    sample: list[Row]  # the first rows of data, trimmed
    width: int
    decimal: str | None  # None if the sample does not tell
    is_padded: bool  # a blank follows each separator

    def rows_in(self, lines: list[str]) -> list[Row] | None:
        """Each line as a row, if the quotes that join them are stray: each has the table's width, and is no prose."""
        lines = [line for line in lines if line.strip()]
        rows = [_line_alone(line, self.separator) for line in lines]
        if len(rows) < 2 or any(len(row) != self.width for row in rows):
            return None
        return rows if 2 * sum(map(self._is_prose, lines, rows)) < len(rows) else None

    def is_shifted(self, row: Row) -> bool:
        """Whether a row with an empty cell too many has, in its last column, what belongs in the one before."""
        if len(row) <= self.width or self.width < 2 or not (last := trimmed(row[self.width - 1])):
            return False
        if self._numeric[-1]:
            return _is_word(last)
        before, own = self._last_columns
        return last not in own and (last in before or (self._numeric[-2] and is_number(last)))

    @cached_property
    def _last_columns(self) -> list[set[str]]:
        """The cells of the last two, but for any that could come from the one shifted row."""
        return [{cell for cell, count in Counter(row[j] for row in self.sample).items() if count > 1} for j in (-2, -1)]

    def _is_prose(self, line: str, row: Row) -> bool:
        if not self.is_padded and self.separator in ",;" and f"{self.separator} " in line:
            return True
        cells = compress(map(trimmed, row), self._numeric)
        return any(_is_word(cell) and '"' not in cell for cell in cells)

    @cached_property
    def _numeric(self) -> list[bool]:
        return _numeric_columns(self.sample, self.width)


def is_unclosed(line: str, separator: str) -> bool:
    """Whether the line, taken alone, ends inside a quoted cell."""
    return len(list(csv.reader([line, ""], delimiter=separator, skipinitialspace=True))) == 1


def _line_alone(line: str, separator: str) -> Row:
    quoting: Any = csv.QUOTE_NONE if is_unclosed(line, separator) else csv.QUOTE_MINIMAL
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True, quoting=quoting))


def records(lines: Iterable[str], separator: str, dialect: Dialect | None = None) -> Iterator[tuple[int, Row]]:
    """Each row's cells, with the number of the line that it starts on, counted from 0."""
    source = (line.strip().replace("\t", " ") + "\n" for line in lines) if separator == " " else iter(lines)
    taken: list[str] = []  # the lines of the row being read
    returned: list[str] = []  # those to read again, last first

    def feed() -> Iterator[str]:
        while (line := returned.pop() if returned else next(source, None)) is not None:
            taken.append(line)
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    reader = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    start = 0
    while True:
        try:
            for row in reader(feed(), strict=True):
                if dialect and len(taken) > 1 and (rows := dialect.rows_in(taken)):
                    yield from enumerate(rows, start)
                else:
                    yield start, row
                start += len(taken)
                taken.clear()
            return
        except csv.Error:  # a quote that never closes belongs to its own line, and the lines below it are rows
            returned.extend(reversed(taken[1:]))
            yield start, next(reader(taken[:1]))
            start += 1
            taken.clear()


def _first_lines(lines: Iterable[str]) -> list[str]:
    taken, size = [], 0
    for line in lines:
        taken.append(line)
        size += len(line)
        if size > _HEAD_CHARACTERS and len(taken) >= _HEAD_LINES:
            break
    return taken


def guess_dialect(lines: Iterable[str], file: File, missing: frozenset[str]) -> Dialect | None:
    """The dialect that `file` leaves open, or None if there is nothing in the lines."""
    skipped = file.skip or 0
    top = _first_lines(islice(lines, skipped, None))
    separator = file.separator
    if top and (hint := re.fullmatch(r'"?sep=([^"\r\n])"?\s*', top[0], re.I)):  # Excel's convention
        separator, skipped, top = separator or hint[1], skipped + 1, top[1:]
    filled_rows = cache(partial(_filled_rows, top))
    separator = separator or _separator(top, filled_rows)
    starts, rows = filled_rows(separator)
    if not rows:
        return None
    width = _usual_width(rows)[0]
    rows = [row if any(row[width:]) else row[:width] for row in rows]  # a separator may end the header alone
    titles = 0 if file.skip is not None else _titles(rows, width, missing)
    first, *rest = rows[titles:]
    if len(first) == width - 1 and rest and _names_columns(first, rest, missing):
        # Either each row ends in a separator, or R has written row names without a heading.
        first = ["", *first] if any(row[-1] for row in rest) else [*first, ""]
    has_header = file.header
    if has_header is None:
        has_header = _is_header(first, rest, missing) if file.names is None else _repeats_names(first, rest, file.names)
    header_rows = int(has_header)
    if has_header and titles and len(set(first)) < len(first) == len(rows[titles - 1]):
        first = _under_groups(rows[titles - 1], first)
    if has_header and (more := _more_header_rows(first, rest)):
        first = _under_groups(first, rest[0]) if _has_groups(first) else first
        rest, header_rows = rest[more:], header_rows + more
    sample = [row for row in (rest if has_header else rows[titles:]) if len(row) == len(first)]
    decimal = file.decimal or _decimal(sample)
    header_lines = 0
    if has_header:
        last = starts[titles + header_rows - 1]  # the line on which the header's last row starts
        following = (last + start for start, _ in islice(records(top[last:], separator), 1, None))
        header_lines = next(following, len(top)) - starts[titles]
    return Dialect(
        separator,
        skipped + starts[titles],
        titles,
        first if has_header else None,
        header_rows,
        header_lines,
        sample,
        len(first),
        decimal,
        0 < top[starts[titles]].count(separator) == top[starts[titles]].count(f"{separator} "),
    )


def _filled_rows(lines: list[str], separator: str) -> tuple[list[int], list[Row]]:
    starts, rows, text = [], [], "".join(lines)
    is_bare = text.isascii() and separator != " " and '"' not in text and "\0" not in text  # three times as quick
    trim = str.strip if is_bare else trimmed
    with suppress(csv.Error):  # reading the whole file will say what is wrong
        for start, row in enumerate(line.split(separator) for line in lines) if is_bare else records(lines, separator):
            if any(cells := list(map(trim, row))):
                starts.append(start)
                rows.append(cells)
    return starts, rows


def _usual_width(rows: list[Row]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it."""
    widths = Counter(len(row) for row in [row for row in rows if not row[0].startswith("#")] or rows)
    several = Counter({width: count for width, count in widths.items() if width > 1})
    # Title lines can outnumber the rows of a short table.
    short = len(rows) <= _HEAD_LINES and len(rows[-1]) > 1
    width, count = (several if short and several else widths).most_common(1)[0]
    return width, count / widths.total()


def _separator(lines: list[str], filled_rows: Callable[[str], tuple[list[int], list[Row]]]) -> str:
    best, best_share, text = ",", 0.0, "".join(lines)
    for separator in SEPARATORS:
        if best_share < 1 and separator in text:
            rows = filled_rows(separator)[1]
            width, share = _usual_width(rows) if rows else (1, 0)
            if width > 1 and share > best_share and (separator != " " or _is_spaced(rows, share, best_share > 0)):
                best, best_share = separator, share
    return best


def _is_spaced(rows: list[Row], share: float, has_rival: bool) -> bool:
    """Whether blanks separate cells, rather than words or what follows another separator."""
    if any(cell.endswith((",", ";")) for cell in rows[-1]):
        return False
    return (share == 1 and not has_rival) or 2 * sum(map(is_number, rows[-1])) >= len(rows[-1]) + has_rival


def _titles(rows: list[Row], width: int, missing: frozenset[str]) -> int:
    """The rows above the table. One that could be data is a title only if a header follows it."""
    for count, row in enumerate(rows[:_MOST_TITLES]):
        if row[0].startswith("#") and count + 1 < len(rows) and rows[count + 1][0].startswith("# "):
            continue  # a block of comments
        filled = len(row) - row.count("")
        if len(row) == width and (width == 1 or (filled > 1 and 2 * filled >= width) or not row[0]):
            if not count:
                return 0
            above = rows[:count]
            if all((len(title) == 1 and not is_number(title[0])) or title[0].startswith("#") for title in above):
                return count
            if _is_header(row, rows[count + 1 :], missing, default=False):
                return count
            # The header itself is short: of a heading for row names, or because the file is ragged.
            return count - 1 if all(not any(title[1:]) and len(title) < width for title in above[:-1]) else 0
    return 0


def _names_columns(first: Row, rest: list[Row], missing: frozenset[str]) -> bool:
    """Whether `first`, one cell short, is a header all the same."""
    if any(map(is_number, first)):
        return False
    if any(row[-1] for row in rest):
        distinct = len({row[0] for row in rest}) == len(rest) > 1
        return distinct and len(first) > 1 and _is_header(first, [row[1:] for row in rest], missing)
    return _is_header(first, [row[:-1] for row in rest], missing)


def _is_header(first: Row, rest: list[Row], missing: frozenset[str], default: bool = True) -> bool:
    """Let each column vote on whether its top cell is like those below it."""
    below = [row for row in rest if len(row) == len(first) and row != first]
    votes, numbers, unlike = 0.0, [], 0
    for top, column in islice(zip(first, zip(*below, strict=True), strict=False), 200):
        cells = [cell for cell in column if cell not in missing]
        if top in missing or top.lower() in MISSING_AMONG_NUMBERS or not cells:
            continue
        numeric = 2 * sum(map(is_number, cells[:20])) > len(cells[:20])
        if numeric and is_number(top):
            numbers.append(parse_number(top))
            unlike += top not in cells
        elif top in cells:
            votes -= 1
        elif numeric:
            votes += 3
        elif _shape(top) == _shape(cells[0]) and re.search(r"\d\D+\d", top):  # a date
            votes -= 1
        elif 2 * len(set(cells)) <= len(cells):
            votes += 1 if len(cells) >= _HEAD_LINES else 0.5  # a short file may lack a level by chance
    # Years, wavelengths and positions name columns too, and come in order.
    steps = {b - a for a, b in pairwise(numbers)}
    ordered = len(numbers) > 1 and all(step > 0 for step in steps)
    if ordered and votes >= 0 and steps == {1}:
        years = 1800 < numbers[0] < 2100 and unlike == len(numbers)
        if years or (numbers[0] == 0 and (unlike > 1 or len(numbers) > 4)):
            return True
    if not (ordered and (votes >= 3 or steps == {1})):
        votes -= len(numbers)
    return votes > 0 or (votes == 0 and default and not any(map(is_number, first)))


def _numeric_columns(rows: list[Row], width: int) -> list[bool]:
    columns = zip(*(row for row in rows[:_HEAD_LINES] if len(row) == width), strict=True)
    cells = ([cell for cell in column if not is_placeholder(cell)] for column in columns)
    return [bool(own) and all(map(is_number, own)) for own in cells] or [False] * width


def _is_word(cell: str) -> bool:
    return not (is_number(cell) or is_placeholder(cell))


def _repeats_names(first: Row, rest: list[Row], names: Iterable[str]) -> bool:
    """Whether a file has a header even though the user names its columns."""
    same = list(map(str.casefold, first)) == list(map(str.casefold, names))
    tops = [top for top, numeric in zip(first, _numeric_columns(rest, len(first)), strict=True) if numeric]
    return same or (bool(tops) and all(map(_is_word, tops)))


def _more_header_rows(first: Row, rest: list[Row]) -> int:
    """Under grouped headings there may be both names and units."""
    if len(rest) > 1 and _is_second_header(first, rest[0], rest[1:]):
        return 1
    both = len(rest) > 3 and _has_groups(first) and _is_second_header(rest[0], rest[1], rest[2:])
    return 2 if both and _is_second_header(first, rest[0], rest[2:]) else 0


def _is_second_header(first: Row, row: Row, below: list[Row]) -> bool:
    """Whether `row` has units or headings: words over the numbers, and nothing that the other columns hold."""
    if len(row) != len(first) or row == first or any(is_number(cell) and cell != "1" for cell in row):
        return False
    numeric = _numeric_columns(below, len(row))
    words = [cell for cell, over_numbers in zip(row, numeric, strict=True) if over_numbers and _is_word(cell)]
    others = [(j, cell) for j, cell in enumerate(row) if not numeric[j] and _is_word(cell)]
    if not words or any(len(data) > j and data[j] == cell for j, cell in others for data in below):
        return False
    if "1" in row and len(set(words)) < 2:  # the unit of a pure number
        return False
    if len(others) > 1 and all(2 * len({data[j] for data in below if len(data) > j}) <= len(below) for j, _ in others):
        return True
    # One word among numbers may just as well be a first row's "unknown".
    return not others or len(set(words)) > 1 or _has_groups(first) or words[0][0] in "(["


def _has_groups(headings: Row) -> bool:
    return not all(headings[1:]) or len(set(headings)) < len(headings)


def _under_groups(groups: Row, headings: Row) -> Row:
    """A heading that repeats takes its group's name too. A group runs on over the blanks to its right."""
    spread: Iterator[str] = accumulate(groups, lambda left, group: group or left)
    times = Counter(headings)
    return [
        f"{group} {heading}".strip() if heading and times[heading] > 1 else heading or above
        for group, above, heading in zip(spread, groups, headings, strict=True)
    ]


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _decimal(sample: Sequence[Row]) -> str | None:
    marked = [cell for row in sample for cell in row if "," in cell or "." in cell][:2000]
    lead = 0
    for seen, (point, comma) in enumerate(map(parse_both_ways, marked), 1):
        lead += math.isnan(point) - math.isnan(comma)
        if abs(lead) > min(len(marked) - seen, _SURE_LEAD):
            break
    return None if not lead else "," if lead > 0 else "."
