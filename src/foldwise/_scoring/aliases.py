"""Labels and segments that a log spells in several ways. Its totals show which, and it is then scored again."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.columns import DictionaryColumn, Frame, factorize, from_objects, to_string_forms
from .._data.labels import respellings
from .._data.respelling import LabelMatcher, respelling_note, usual_spellings, with_spellings
from .._formatting import Note
from .totals import Request, Totals

_Spellings = dict[str, str | None]


class Aliases(NamedTuple):
    labels: list[_Spellings]  # for the truth, and for each column of predictions
    segments: list[_Spellings]  # for each column

    def apply(self, frame: Frame) -> Frame:
        columns = list(frame.columns)
        for j, new in enumerate([*self.labels, *self.segments]):
            if new:
                coded = column if isinstance(column := columns[j], DictionaryColumn) else factorize(column)
                columns[j] = with_spellings(
                    DictionaryColumn(np.array(to_string_forms(coded.values), object), coded.codes), new
                )
        return Frame(frame.names, tuple(columns))

    def notes(self) -> Iterator[Note]:
        if labels := {old: new for own in self.labels for old, new in own.items()}:
            yield respelling_note(labels, "of the labels")
        if segments := {old: new for own in self.segments for old, new in own.items()}:
            yield respelling_note(segments, "of the segments")


def _counts(names: np.ndarray, codes: np.ndarray, sizes: np.ndarray) -> dict[str, float]:
    """Code 0 is a missing name."""
    totals = np.bincount(codes, sizes, len(names) + 1)[1:]
    return dict(zip(to_string_forms(names[totals > 0]), totals[totals > 0].tolist(), strict=True))


def _has_text(names: np.ndarray) -> bool:
    return any(isinstance(name, str) for name in names)


def find_aliases(totals: Totals, request: Request) -> Aliases | None:
    labels = _label_aliases(totals)[: request.labels]
    segments = [_segment_aliases(totals, j, request.by) for j in range(request.by)]
    return Aliases(labels, segments) if any(labels) or any(segments) else None


def _label_aliases(totals: Totals) -> list[_Spellings]:
    """The truth takes its own usual spellings. Each model then takes its own, and the truth's where they match."""
    if not _has_text(totals.labels):
        return [{} for _ in range(1 + len(totals.accumulators))]
    entries = [accumulator.confusion.entries() for accumulator in totals.accumulators]
    truth, _, sizes = entries[0]
    true = _counts(totals.labels, truth, sizes)
    found = [usual_spellings(true)]
    classes = [new for text in true if (new := found[0].get(text, text)) == text or (new and new not in true)]
    for _, predicted, sizes in entries:
        own = _counts(totals.labels, predicted, sizes)
        usual = usual_spellings(own)
        spelled = {text: usual.get(text, text) for text in own}
        known = respellings(list(dict.fromkeys(classes)), list(dict.fromkeys(filter(None, spelled.values()))), True)
        found.append({text: new for text, to in spelled.items() if (new := to and known.get(to, to)) != text})
    return found


def _segment_aliases(totals: Totals, column: int, columns: int) -> _Spellings:
    names = totals.segments
    cells = (
        from_objects([name[column] for name in names])
        if columns > 1
        else DictionaryColumn(names, np.arange(len(names)))
    )
    if not _has_text(cells.values):
        return {}
    codes = np.append(0, 1 + cells.codes)[totals.clusters.segment]
    return usual_spellings(_counts(cells.values, codes, totals.accumulators[0].by_row.size))


def spelled_like(totals: Totals, other: Totals) -> Totals:
    """The `other` totals, with labels and segments spelled as in the first."""

    def respelled(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        if not (_has_text(ours) and _has_text(theirs)):
            return theirs
        texts = to_string_forms(theirs)
        new = LabelMatcher(to_string_forms(ours)).match(texts)
        once = Counter(new.get(text, text) for text in texts)
        names = (
            new[text] if text in new and once[new[text]] == 1 else name
            for text, name in zip(texts, theirs, strict=True)
        )
        return np.fromiter(names, object, len(theirs))

    return replace(
        other, labels=respelled(totals.labels, other.labels), segments=respelled(totals.segments, other.segments)
    )
