"""A first look at a streamed file, for all that splitting it needs: its classes, its levels and its times."""

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from .columns import factorize, to_string_forms
from .dataset import FileDataset, check_not_empty
from .encoding import encode, vocabulary
from .grids import GridSample
from .labels import ClassCounter, check_several_classes, distinct_levels
from .schema import KERNEL, TEXT, Kinds, Schema, are_spelled, check_category_count, decide_kinds, has_kernel_columns
from .timeline import Timeline
from .words import Words

NAMED_TIME: Hashable = ("time",)  # in a timeline, where no feature can have this name


class Prescan(NamedTuple):
    schema: Schema
    classes: np.ndarray
    class_sizes: np.ndarray
    timeline: Timeline

    def without(self, names: list[Hashable]) -> "Prescan":
        """Less these columns of numbers."""
        schema = self.schema
        kept = [j for j in range(len(schema.kinds)) if schema.name(j) not in names]
        grids = {i: schema.grids[j] for i, j in enumerate(kept) if j in schema.grids}
        vocabularies = {i: schema.vocabularies[j] for i, j in enumerate(kept) if j in schema.vocabularies}
        names_left = tuple(map(schema.name, kept))
        return self._replace(schema=Schema(names_left, schema.kinds[kept], schema.levels, grids, vocabularies))


def grids_of(source: FileDataset, kinds: Kinds) -> dict[int, np.ndarray]:
    """Those of all the rows, since the first batch of a sorted file is unlike the rest."""
    if not has_kernel_columns(kinds):
        return {}
    positions = np.flatnonzero(decide_kinds(next(source.batches()).features, kinds) == KERNEL)
    sample = GridSample(positions)
    for batch in filter(len, source.only(positions.tolist()).batches() if len(positions) else ()):
        sample.add(len(batch), partial(encode(batch.features, "gaussian").numbers, np.arange(len(positions))))
    return sample.grids()


def prescan_file(source: FileDataset, kinds: Kinds) -> Prescan:
    features, what = next(source.batches()).features, source.origin.target_phrase
    decided = decide_kinds(features, kinds)
    positions = np.flatnonzero(are_spelled(decided)).tolist()
    dates = [j for j, name in enumerate(source.names) if name in source.reading.dates]
    met: dict[int, dict[str, None]] = {j: {} for j in positions}  # levels or words
    counter, timeline = ClassCounter(what), Timeline(source.table.rows)
    for batch in source.only(positions + dates).batches():
        times = batch.dates if batch.time is None else {NAMED_TIME: batch.time}
        timeline.add(times, batch.target, batch.labeled_rows, batch.input_row_count)
        if len(batch):
            counter.add(batch.target)
            for (j, seen), column in zip(met.items(), batch.features.columns, strict=False):
                is_text = decided[j] == TEXT
                found = Words.of(column).vocabulary if is_text else to_string_forms(factorize(column).values)
                seen.update(dict.fromkeys(found))
                check_category_count(features.names[j], len(seen), "words" if is_text else "levels")
    check_not_empty(int(counter.sizes.sum()), source.table.rows, source.origin)
    counter.check()
    check_several_classes(counter.classes, what)
    levels = tuple(distinct_levels(seen) for j, seen in met.items() if decided[j] != TEXT)
    vocabularies = {j: vocabulary(features.names[j], seen) for j, seen in met.items() if decided[j] == TEXT}
    schema = Schema(features.names, decided, levels, grids_of(source, kinds), vocabularies)
    return Prescan(schema, counter.classes, counter.sizes, timeline)
