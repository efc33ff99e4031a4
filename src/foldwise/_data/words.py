"""Free text: which columns hold it, and its words."""

import math
import re
from itertools import chain, repeat
from typing import Any, NamedTuple, Self

import numpy as np

from .columns import Column, DictionaryColumn, factorize, from_objects, to_string_forms

_WORD = re.compile(r"\w\w+")  # as scikit-learn's CountVectorizer has it
_SPACED_WORD = re.compile(r"(?<!\S)\S*?[^\W\d_]")
_PROBED_ROWS, _PROBED_TEXTS = 1000, 50
_FEWEST_TEXTS, _FEWEST_WORDS = 6, 3


def is_free_text(column: Column) -> bool:
    """Whether most of its first cells are different, and have a few words."""
    if (
        not isinstance(column, DictionaryColumn)
        or column.values.dtype.kind not in "OU"
        or len(column.values) < _FEWEST_TEXTS
    ):
        return False
    codes = column.codes[column.codes >= 0][:_PROBED_ROWS]
    distinct = list(dict.fromkeys(codes.tolist()))
    if len(distinct) < _FEWEST_TEXTS or 2 * len(distinct) <= len(codes):
        return False
    texts = to_string_forms(column.values[distinct[:: math.ceil(len(distinct) / _PROBED_TEXTS)]])
    words = sum(len(_SPACED_WORD.findall(" ".join(text.split(None, 100)[:100]))) for text in texts)
    return words >= _FEWEST_WORDS * len(texts)


class Words(NamedTuple):
    """A column's distinct texts, each as a run of `words` that ends at its item of `ends`."""

    words: DictionaryColumn
    ends: np.ndarray
    texts: np.ndarray  # of each row, or -1 for a missing cell

    @classmethod
    def of(cls, column: Column) -> Self:
        coded = factorize(column)
        found = [_WORD.findall(text.lower()) for text in to_string_forms(coded.values)]
        ends = np.fromiter(map(len, found), np.int64, len(found)).cumsum()
        return cls(from_objects(list(chain.from_iterable(found))), ends, coded.codes)

    @property
    def vocabulary(self) -> list[str]:
        return self.words.values.tolist()

    def counted(self, places: dict[str, int]) -> Any:
        """A sparse matrix with a row for each cell. Its first column marks a missing one, and the words that have
        `places` follow it."""
        from scipy.sparse import csr_array

        known = np.fromiter(map(places.get, self.vocabulary, repeat(-1)), np.int64, len(self.words.values))
        columns = np.append(known[self.words.codes] + 1, 0)
        counts = np.append(columns[:-1] > 0, True).astype(np.float64)
        starts = np.concatenate([[0], self.ends, [len(columns)]])
        by_text = csr_array((counts, columns, starts), (len(self.ends) + 1, len(places) + 1))
        by_text.sum_duplicates()
        by_text.eliminate_zeros()
        return by_text[self.texts]
