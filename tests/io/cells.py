"""Frames as plain lists, to compare with what was written."""

from foldwise._data.columns import DictionaryColumn
from foldwise._data.inputs import open_table


def cells(column):
    if isinstance(column, DictionaryColumn):
        assert len(set(column.values)) == len(column.values)
        return [None if code < 0 else column.values[code] for code in column.codes]
    return [None if value != value else value for value in column.tolist()]


def as_dict(frame):
    return dict(zip(frame.names, map(cells, frame.columns), strict=True))


def contents(source, **options):
    return as_dict(open_table(source).read(**options))
