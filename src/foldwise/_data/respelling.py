"""The guesses that two spellings are one label or level. `guess=False` turns them all off."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping

from .._errors import format_list
from .._formatting import Note
from .cells import trimmed
from .columns import Column, DictionaryColumn, Frame, FreeText, respelled
from .limits import MAX_CLASSES

_LONG_WORD = re.compile(r"(?<![^\W_])[^\W\d_]{4,}(?![^\W_])")
_ODD_BLANKS = re.compile(r"[\s\0]{2}|[^\S ]")


def tidied(text: str) -> str:
    return " ".join(trimmed(text).split())


def folded(text: str) -> str:
    """The same for spellings that differ by blanks, or as lower, UPPER and Title case. Co and CO stay apart."""
    text = tidied(text)
    lower = text.lower()
    is_usual = text in (lower, text.upper(), text.title(), text.capitalize())
    return lower if is_usual and (lower in ("yes", "no") or _LONG_WORD.search(text)) else text


def _without_case_or_stop(text: str) -> str:
    return tidied(text).lower().removesuffix(".")


def _may_differ_in_spelling(texts: Collection[str]) -> bool:
    """A quick look at all the texts at once, which clears most columns."""
    joined = "\0".join(["", *texts, ""])
    if _ODD_BLANKS.search(joined) or not (joined.isascii() or all(trimmed(text) == text for text in texts)):
        return True
    return len(set(joined.lower().split("\0"))) <= len(texts)


def usual_spellings(counts: Mapping[str, float], known: dict[str, str] | None = None) -> dict[str, str | None]:
    """For each text that has another, its commonest spelling, or None if it is blank. Earlier ones are `known`."""
    if known is None and not _may_differ_in_spelling(counts):
        return {}
    known, totals = {} if known is None else known, Counter[str]()
    for text, count in counts.items():
        totals[tidied(text)] += count  # type: ignore[assignment]
    usual = {text: known.setdefault(folded(text), text) for text in sorted(totals, key=lambda t: (-totals[t], t))}
    return {text: new or None for text in counts if (new := usual[tidied(text)]) != text or not new}


class LabelMatcher:
    """Finds known labels or levels among those of another column or file."""

    def __init__(self, known: Iterable[str]) -> None:
        self._by_key: dict[str, tuple[str, ...]] = {}
        for text in known:
            key = _without_case_or_stop(text)
            self._by_key[key] = (*self._by_key.get(key, ()), text)

    def match(self, texts: Collection[str]) -> dict[str, str]:
        """The known spelling of each text that has another: by `folded`, or by case or a last stop if one to one."""
        alike = {text: own for text in texts if (own := self._by_key.get(_without_case_or_stop(text)))}
        ways = Counter(map(_without_case_or_stop, set(map(folded, alike))))
        found = {}
        for text, known in alike.items():
            # Among very many levels, some differ only by case by chance.
            is_one_to_one = len(known) == ways[_without_case_or_stop(text)] == 1 and len(self._by_key) <= MAX_CLASSES
            if text not in known and (same := [k for k in known if is_one_to_one or folded(k) == folded(text)]):
                found[text] = same[0]
        return found


def texts_of(column: Column) -> list[str]:
    """The values of a column that are text."""
    if not isinstance(column, DictionaryColumn) or column.values.dtype.kind not in "OU":
        return []
    return [value for value in column.values.tolist() if isinstance(value, str)]


def with_spellings(column: Column, new: Mapping[str, str | None]) -> Column:
    if not new or not isinstance(column, DictionaryColumn):
        return column
    return respelled(column, [new.get(value, value) for value in column.values.tolist()])


class LabelNormalizer:
    """Gives each text its column's usual spelling. With `in_batches`, a spelling once chosen stays."""

    def __init__(self, in_batches: bool = False) -> None:
        self._known: dict[Hashable, dict[str, str]] | None = {} if in_batches else None
        self._changed: dict[Hashable, dict[str, str | None]] = {}
        self._settled: dict[Hashable, dict[str, str | None]] | None = None

    @classmethod
    def from_counts(cls, counts: Mapping[Hashable, Mapping[str, int]]) -> "LabelNormalizer":
        """One that is settled by each column's rows of each text, and leaves any other text alone."""
        merger = cls()
        merger._settled = {
            name: merger._choose(name, {t: n for t, n in own.items() if n}) for name, own in counts.items()
        }
        return merger

    @property
    def changes(self) -> bool:
        return any((self._settled or {}).values())

    def merge(self, name: Hashable, column: Column) -> Column:
        if self._settled is not None:
            return with_spellings(column, self._settled.get(name, {}))
        texts = [] if isinstance(column, FreeText) else texts_of(column)
        if not texts or (self._known is None and not _may_differ_in_spelling(texts)):
            return column
        assert isinstance(column, DictionaryColumn)
        if self._known is None and all(tidy := list(map(tidied, texts))) and not _may_differ_in_spelling(tidy):
            return with_spellings(column, dict(zip(texts, tidy, strict=True)))
        sizes = column.sizes().tolist()
        counts = {v: size for v, size in zip(column.values.tolist(), sizes, strict=True) if size and isinstance(v, str)}
        return with_spellings(column, self._choose(name, counts))

    def _choose(self, name: Hashable, counts: Mapping[str, int]) -> dict[str, str | None]:
        new = usual_spellings(counts, None if self._known is None else self._known.setdefault(name, {}))
        # Blanks that every cell has, as after ", ", merge nothing.
        merging = Counter(new.values())
        told = {old: to for old, to in new.items() if to != tidied(old) or to in counts or merging[to] > 1}
        if told and name not in self._changed:
            self._changed[name] = told
        return new

    def merge_all(self, frame: Frame) -> Frame:
        return frame.with_columns(
            {name: new for name, old in frame.items() if (new := self.merge(name, old)) is not old}
        )

    def notes(self) -> Iterator[Note]:
        if self._changed:
            yield respelling_note(next(iter(self._changed.values())), f"in {format_list(self._changed)}")


def respelling_note(changed: Mapping[str, str | None], where: str) -> Note:
    pairs = [f"{old[:40]!r} as {'missing' if new is None else repr(new[:40])}" for old, new in changed.items()]
    shown = ", ".join(pairs[:3]) + ", and so on" * (len(pairs) > 3)
    return Note(f"Merged spellings {where}, reading {shown}; `guess=False` keeps them apart.")
