"""Weka's ARFF files, dense or sparse, through liac-arff."""

import math
import re
from array import array
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import arff
import numpy as np

from ..._errors import InputError
from ..cells import CellCounts, is_placeholder
from ..columns import Frame, from_objects
from ..numerals import parse_number
from ..table import PIECE_CELLS, Table
from .file import File
from .sparse import FEW_COLUMNS, SparseTable
from .storage import Storage
from .text import TextFile, TextTable

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.I)
_LEVEL = rf"""\s*+(?>{_QUOTED}|[^\s,'"{{}}]++)\s*+"""
_KIND = re.compile(rf"\{{{_LEVEL}(?:,{_LEVEL})*+\}}|(?P<number>numeric|real|integer)\b.*|(?:string|date)\b.*", re.I)
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%'"]+)*+(?=%)""")
_WEIGHT = re.compile(r"(?:[,\s]|(?<=\}))\s*\{\s*([^\s{},]+)\s*\}$")
_TABS = re.compile(rf"({_QUOTED})|\s*,\s*|\s*\t\s*")
_COMMA = re.compile(rf"{_QUOTED}|(,)")


def open_arff(file: File, storage: Storage) -> Table:
    try:
        return SparseArffTable(file, storage)
    except _Dense:
        return ArffTable(file, storage)


class _Dense(Exception):
    """The file has dense rows, or too few columns to gain from staying sparse."""


class _ArffFile(TextFile):
    """The header, and the rows as liac-arff gives them. The format has its own missing mark, so NA is a level."""

    def __init__(self, file: File, storage: Storage) -> None:
        super().__init__(file, storage)
        self.attributes: list[tuple[str, bool]] = []  # each one's name, and whether it is numeric
        with self._rows(arff.DENSE_GEN) as rows:
            next(rows, None)
        self.is_sparse = self._line.startswith("{")
        self.description = ", ".join(["sparse ARFF" if self.is_sparse else "ARFF", *self._stored_as])
        self.declared_levels = frozenset(self._levels)
        self._check_names([name for name, _ in self.attributes], may_be_wide=self.is_sparse)

    @contextmanager
    def _rows(self, form: int) -> Iterator[Iterator[Any]]:
        self._number, self._line = 0, ""
        with self._open() as lines:
            try:
                content = arff.load(self._simplified(lines), return_type=form)
                declared = zip(self.attributes, content["attributes"], strict=True)
                self._levels = {name: kind for (name, _), (_, kind) in declared if isinstance(kind, list)}
                yield content["data"]
            except (InputError, UnicodeError):
                raise
            except (arff.ArffException, ValueError, IndexError, NameError) as error:
                if not self._number:
                    raise InputError(f"{self.name} is empty. Check that it was saved whole.") from error
                cause = _CAUSES.get(type(error), "is not valid ARFF here")
                raise InputError(
                    f"Line {self._number} of {self.name} {cause}: {self._line[:60]!r}. Correct it."
                ) from error

    def _simplified(self, lines: Iterable[str]) -> Iterator[str]:
        """The lines as liac-arff can take them: it knows no tabs, dates, ranges, weights or trailing comments."""
        attributes: list[tuple[str, bool]] = []
        weights, rows = array("d"), 0
        yield "@relation data"
        for self._number, line in enumerate(lines, 1):
            if "%" in line and (code := _BEFORE_COMMENT.match(line)):
                line = code[0]
            if not (line := line.strip()):
                continue
            self._line = line
            if match := _ATTRIBUTE.fullmatch(line):
                name, kind = match.groups()
                if not (declared := _KIND.fullmatch(kind)):
                    raise arff.BadAttributeType
                name = re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name
                attributes.append((name, bool(declared["number"])))
                self.attributes = attributes
                # Numbers are converted later, as in a CSV file.
                yield f"@attribute a{len(attributes)} {kind if kind[0] == '{' else 'string'}"
            elif line[0] != "@" or rows:
                if line[-1] == "}" and (weight := _WEIGHT.search(line, max(0, line.rfind("{") - 40))):
                    weights.extend([1.0] * (rows - len(weights)) + [parse_number(weight[1])])
                    if not 0 <= weights[-1] < math.inf:
                        raise _BadWeight
                    line = line[: weight.start()]
                rows += 1
                yield _with_commas(line, len(attributes))
            elif not line.lower().startswith("@relation"):
                yield line
        if weights:
            self.weights = np.append(weights, np.ones(rows - len(weights)))


def _with_commas(row: str, width: int) -> str:
    """Values may be separated by tabs, and the last may have a comma after it."""
    if "\t" in row:
        row = row.replace("\t", " ") if row[0] == "{" else _TABS.sub(lambda found: found[1] or ",", row)
    if row[-1:] == "," and (row[0] == "{" or _COMMA.findall(row).count(",") == width):
        return row[:-1]
    return row


class ArffTable(TextTable, _ArffFile):
    def __init__(self, file: File, storage: Storage) -> None:
        super().__init__(file, storage)
        self._count_cells({name: CellCounts("number" if numeric else "text") for name, numeric in self.attributes})
        self._set_columns([name for name, _ in self.attributes])

    def _parsed(self, names: Sequence[str] | None, text: Collection[Hashable]) -> Iterator[Frame]:
        with self._rows(arff.DENSE_GEN) as rows:
            position = {name: j for j, (name, _) in enumerate(self.attributes)}
            wanted = tuple(position if names is None else names)
            while piece := list(islice(rows, max(64, PIECE_CELLS // 4 // len(position)))):
                columns = list(zip(*piece, strict=True))
                yield Frame(wanted, tuple(from_objects(columns[position[name]]) for name in wanted))


class SparseArffTable(SparseTable, _ArffFile):
    """An omitted cell is 0, or its attribute's first level."""

    def __init__(self, file: File, storage: Storage) -> None:
        super().__init__(file, storage)
        if not self.is_sparse or len(self.attributes) <= FEW_COLUMNS:
            raise _Dense
        from scipy.sparse import csr_array

        codes = {
            j: {level: code for code, level in enumerate(self._levels.get(name, ["0"]))}
            for j, (name, numeric) in enumerate(self.attributes)
            if not numeric
        }
        starts, columns, values = array("q", [0]), array("q"), array("d")
        with self._rows(arff.LOD_GEN) as rows:
            try:
                for row in rows:
                    columns.extend(row)
                    values.extend(self._value(cell, codes.get(j)) for j, cell in row.items())
                    starts.append(len(columns))
            except arff.BadLayout:
                raise _Dense from None
        names = [name for name, _ in self.attributes]
        matrix = csr_array((np.array(values), np.array(columns), np.array(starts)), (len(starts) - 1, len(names)))
        self._set_matrix(names, matrix, {names[j]: np.array(list(levels), object) for j, levels in codes.items()})

    def _value(self, cell: str | None, codes: dict[str, int] | None) -> float:
        if cell is None or cell in self._missing:
            return math.nan
        if codes is not None:
            return codes.setdefault(cell, len(codes))
        if math.isnan(number := parse_number(cell)) and not is_placeholder(cell):
            raise arff.BadNumericalValue
        return number


class _BadWeight(ValueError):
    pass


_CAUSES = {
    _BadWeight: "has a weight that is not a number of at least 0",
    arff.BadNumericalValue: "has a word where its attribute is numeric",
    arff.BadDataFormat: "does not have one value for each attribute",
    arff.BadNominalValue: "has a value that its attribute does not declare",
    arff.BadAttributeType: "has an unknown type or a bad list of levels (quote any with blanks)",
}
