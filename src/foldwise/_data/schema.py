"""What a table's columns are: their names, kinds and levels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain
from numbers import Integral
from typing import NamedTuple, NoReturn

import numpy as np

from .._errors import InputError, check_choice
from .columns import DictionaryColumn, Frame, FreeText, find_column, match_names
from .containers import Features, count_columns, is_sparse
from .grids import BINS
from .labels import LabelIndex
from .limits import MAX_CATEGORIES, MAX_MAGNITUDE
from .numerals import are_integers

# Each kind's name, and what reports call its columns. Categorical and text columns hold words, and all others numbers.
KIND_TITLES = {
    "gaussian": "numeric",
    "categorical": "categorical",
    "multinomial": "multinomial",
    "bernoulli": "Bernoulli",
    "kernel": "kernel",
    "poisson": "Poisson",
    "text": "text",
    "complement": "complement",
}
KINDS = tuple(KIND_TITLES)
GAUSSIAN, CATEGORICAL, MULTINOMIAL, BERNOULLI, KERNEL, POISSON, TEXT, COMPLEMENT = range(len(KINDS))

_DEFAULT_KINDS: dict[type, int] = {DictionaryColumn: CATEGORICAL, FreeText: TEXT}
_NO_COLUMNS = np.empty(0, np.intp)

Kinds = str | Mapping[Hashable, str] | None


class Layout(NamedTuple):
    """The training table's columns, by which a later file with no header is understood."""

    names: tuple[Hashable, ...]
    target: Hashable
    has_header: bool
    unused: tuple[Hashable, ...] | None = None  # for a sparse matrix, which has no names: the other columns
    missing: tuple[str, ...] = ()  # the options that it was read with, which a later file takes unless it has its own
    keep: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Schema:
    """The levels of all categorical columns are numbered in one series of codes. Each column's first means missing."""

    names: tuple[Hashable, ...] | None  # None if columns have only positions
    kinds: np.ndarray  # int8, indexing KINDS
    levels: tuple[tuple[str, ...], ...]  # of each categorical column
    grids: Mapping[int, np.ndarray] = field(default_factory=dict)  # of each kernel column, by position
    vocabularies: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # of each text column, in their order

    def name(self, position: int) -> Hashable:
        return int(position) if self.names is None else self.names[position]

    @cached_property
    def positions(self) -> tuple[np.ndarray, ...]:
        """The columns of each kind."""
        counts = np.bincount(self.kinds, minlength=len(KINDS)).tolist()
        return tuple((self.kinds == kind).nonzero()[0] if count else _NO_COLUMNS for kind, count in enumerate(counts))

    @property
    def width(self) -> int:
        """How many numbers a model has for each class."""
        words = sum(map(len, self.vocabularies.values()))
        return len(self.kinds) + int(self.first_codes[-1]) + BINS * len(self.grids) + words

    @cached_property
    def first_words(self) -> np.ndarray:
        """Like `first_codes`, for the words of the text columns."""
        return np.array([0, *accumulate(len(words) + 1 for words in self.vocabularies.values())], np.int64)

    @cached_property
    def token_indices(self) -> list[dict[str, int]]:
        return [dict(zip(words, range(len(words)), strict=True)) for words in self.vocabularies.values()]

    @cached_property
    def first_codes(self) -> np.ndarray:
        """Where each categorical column's codes start, and where the last one's end."""
        return np.array([0, *accumulate(len(levels) + 1 for levels in self.levels)], np.int64)

    @cached_property
    def indexes(self) -> list[LabelIndex]:
        return [LabelIndex(levels) for levels in self.levels]

    @cached_property
    def integer_codes(self) -> tuple[int, np.ndarray] | None:
        """If all levels are whole numbers in a narrow range: `low`, and the code of low + i at [column, i]."""
        texts = list(chain.from_iterable(self.levels))
        if not texts or not are_integers(texts):
            return None
        numbers = np.fromstring(" ".join(texts), np.int64, sep=" ")  # one too long for int64 becomes its limit
        if numbers.min() < -(2**40) or numbers.max() > 2**40:
            return None
        low, span = int(numbers.min()) - 1, int(np.ptp(numbers)) + 3
        if span * len(self.levels) > 16 * len(texts) + 2**20:
            return None
        grid = np.repeat(self.first_codes[:-1, None].astype(np.uint32), span, axis=1)
        columns = np.repeat(np.arange(len(self.levels)), np.diff(self.first_codes) - 1)
        grid[columns, numbers - low] = np.arange(len(texts)) + columns + 1
        return low, grid


def are_spelled(kinds: np.ndarray) -> np.ndarray:
    """Whether each kind reads its cells as text."""
    return (kinds == CATEGORICAL) | (kinds == TEXT)


def has_kernel_columns(kinds: Kinds) -> bool:
    return "kernel" in (kinds.values() if isinstance(kinds, Mapping) else [kinds])


def check_category_count(name: Hashable, levels: int, what: str = "levels") -> None:
    if levels > MAX_CATEGORIES:
        raise InputError(
            f"Column {name!r} has more than {MAX_CATEGORIES:,} {what}, the limit. Drop it if it is an identifier, "
            f"or merge its rare {what}."
        )


def refuse_extreme(name: Hashable, value: float) -> NoReturn:
    if np.isinf(value):
        raise InputError(f"Column {name!r} has an infinite cell; make it a number, or missing.")
    raise InputError(f"Column {name!r} holds {value:g}, past the limit of {MAX_MAGNITUDE:g}; rescale it.")


def column_names(features: Features) -> tuple[Hashable, ...] | None:
    return tuple(features.names) if isinstance(features, Frame) and not isinstance(features.names, range) else None


def decide_kinds(features: Features, kinds: Kinds) -> np.ndarray:
    """Numbers are Gaussian, sparse columns multinomial, and others text or categorical, unless `kinds` says."""
    columns = count_columns(features)
    if isinstance(features, Frame) and features.matrix is None:
        decided = np.array([_DEFAULT_KINDS.get(type(c), GAUSSIAN) for c in features.columns], np.int8)
    else:
        decided = np.full(columns, MULTINOMIAL if is_sparse(features) else GAUSSIAN, np.int8)
    return decided if kinds is None else override_kinds(decided, column_names(features), kinds)


def override_kinds(defaults: np.ndarray, names: Sequence[Hashable] | None, kinds: Kinds) -> np.ndarray:
    """`kinds` is one for all columns, or a dict. A key is a name or a position from 0; a real name wins."""
    if isinstance(kinds, str) and kinds == "kernel":  # it stands for every column of numbers
        return np.where(are_spelled(defaults), defaults, np.int8(KERNEL))
    if isinstance(kinds, str):
        return np.full_like(defaults, KINDS.index(check_choice("kind", kinds, KINDS)))
    if kinds is not None and not isinstance(kinds, Mapping):
        raise InputError(f"kinds must be one of {', '.join(KINDS)}, or a dict from column to kind, not {kinds!r}.")
    decided, columns = defaults.copy(), len(defaults)
    places = {name: position for position, name in enumerate(names or ())}
    for key, kind in (kinds or {}).items():
        if key not in places and isinstance(key, Integral) and -columns <= int(key) < columns:
            position = int(key) % columns
        elif names is None or (isinstance(key, Integral) and key not in places):
            raise InputError(f"kinds names no column {key!r}; use a position from 0 to {columns - 1}.")
        else:
            position = places[key if key in places else find_column(names, key)]
        decided[position] = KINDS.index(check_choice("kind", kind, KINDS))
    return decided


def align(features: Features, schema: Schema, layout: Layout | None = None) -> Features:
    """`features` with the schema's columns: by name if both have names, else by position."""
    names = column_names(features)
    # A file with no header left the model only made-up names, so another frame's names mean nothing.
    if names is not None and layout is not None and not layout.has_header and not set(names).issubset(layout.names):
        features, names = replace(features, names=range(len(names))), None
    if schema.names is not None and names is not None:
        if names == schema.names:
            return features
        return Frame(schema.names, features.select(match_names(names, schema.names)).columns)
    if count_columns(features) != len(schema.kinds):
        raise InputError(
            f"X has {count_columns(features)} features, but NaiveBayes is expecting {len(schema.kinds)} features as "
            "input. Give the columns that it was fitted to."
        )
    return features
