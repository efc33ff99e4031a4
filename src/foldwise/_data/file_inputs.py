"""A file's columns, given their roles and read by the guesses: as training rows, or as rows for a fitted model."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from .._errors import InputError, format_list
from .._formatting import Note
from .columns import DictionaryColumn, Frame, find_column, match_names
from .dataset import ROLE_ARGUMENTS, FileDataset, Roles, as_values, check_distinct, is_name, with_length
from .files.file import File, as_file
from .files.formats import open_file, storage_of
from .files.sparse import SparseTable, SvmlightTable
from .guesses import (
    as_times,
    check_missing_label,
    date_forms,
    find_row_numbers,
    find_texts,
    guess_compact_dates,
    guess_markers,
    guess_text,
    holds_codes,
)
from .reading import ColumnConversions, Scan, reading_of_new, scan_of, scan_of_frame
from .respelling import LabelNormalizer
from .schema import CATEGORICAL, GAUSSIAN, TEXT, Kinds, Layout, Schema, are_spelled, override_kinds
from .table import Table
from .totals import totals_note, totals_rows_of


def open_training_file(
    file: File, roles: Roles, kinds: Kinds, for_fit: bool = False, remote: Table | None = None
) -> FileDataset:
    """`remote` is the file's table, if workers have opened it."""
    table = remote or open_file(file)
    dropped = {table.find(name) for name in file.drop}
    target = "last" if roles.target is None else roles.target
    if isinstance(target, str) and target.lower() in ("first", "last") and target not in table.names:
        passed_over = {*dropped, *map(table.find, filter(is_name, [roles.time]))}
        target = table.find(target, [name for name in table.names if name not in passed_over])
    roles = _roles_in(table, roles._replace(target=target), for_fit)
    if is_name(roles.target) and roles.target in dropped:
        raise InputError(f"{roles.target!r} is both the target and a column to drop; choose another column for one.")
    check_distinct(role if is_name(role) else None for role in roles)
    unused = {*filter(is_name, roles), *dropped, *table.index_names}
    columns = tuple(name for name in table.names if name not in unused)
    if len(table.names) == 1 and not columns:
        raise InputError(
            f"{table.name} has only one column, so there is nothing to predict from. "
            "If it has more, name their separator with `File(path, separator=...)`."
        )
    chosen = override_kinds(np.full(len(columns), GAUSSIAN), columns, kinds)
    text = {table.find(name) for name in file.categorical}
    text.update(columns[position] for position in np.flatnonzero(are_spelled(chosen)))
    is_sparse = (
        isinstance(table, SparseTable) and not text and not isinstance(kinds, dict) and table.suits_sparse(columns)
    )
    source = FileDataset(
        table, columns, columns, frozenset(text) | _text_roles(table, roles), roles, is_sparse=is_sparse
    )
    source = replace(source, missing_words=(tuple(file.missing or ()), tuple(file.keep or ())), is_remote=bool(remote))
    source = _with_roles_read(_held_if_small(source, file), file)
    named = {find_column(columns, key) for key in kinds if isinstance(key, str)} if isinstance(kinds, dict) else set()
    texts = [columns[position] for position in np.flatnonzero(chosen == TEXT)]
    positional = isinstance(kinds, dict) and len(named) < len(kinds)  # then no column may move
    return _with_guesses(source, file, columns if positional else named, texts) if file.guess else source


def read_whole(file: File) -> Frame:
    """All the columns but a pandas index, with dates as dates."""
    table = open_file(file)
    dropped = {table.find(name) for name in file.drop}
    columns = tuple(name for name in table.names if name not in dropped and name not in table.index_names)
    text = frozenset(table.find(name) for name in file.categorical)
    source = _held_if_small(FileDataset(table, columns, columns, text, Roles()), file)
    source = _with_guesses(source, file, ()) if file.guess else source
    frame = source.reading.with_dates_restored(next(source.frames())[0])
    return frame if table.weights is None else Frame((*frame.names, "{weight}"), (*frame.columns, table.weights))


def _roles_in(table: Table, roles: Roles, for_fit: bool) -> Roles:
    """The roles with the file's own spelling of each name, and with values for each of its rows."""
    if for_fit and table.weights is not None:
        given = 1 if roles.weights is None else with_length(table.name, table.rows, roles.weights, "sample_weight")
        roles = roles._replace(weights=table.weights * given)
    elif table.weights is not None:
        table.warnings += (f"{table.name} gives its rows weights, which only a fit uses; here each row counts once.",)
    return Roles._make(
        table.find(role) if is_name(role) else with_length(table.name, table.rows, as_values(role), what)
        for role, what in zip(roles, ROLE_ARGUMENTS, strict=True)
    )


def _text_roles(table: Table, roles: Roles) -> frozenset[Hashable]:
    """Words among numbered groups are just more groups, and dates that are labels or groups are no numbers."""
    groups = table.columns_with_stray_words.intersection(filter(is_name, [roles.groups]))
    return groups | frozenset(table.time_columns).intersection(filter(is_name, roles[:2]))


def _held_if_small(source: FileDataset, file: File) -> FileDataset:
    if source.is_large or not source.wanted:
        return replace(source, merger=LabelNormalizer(in_batches=True))
    held = source.table.read(source.wanted, source.text)
    if file.guess and not (source.table.finds_totals or source.is_sparse) and (count := totals_rows_of(held)):
        return replace(source, held=held.compacted(slice(-count)), warnings=(totals_note(count),))
    return replace(source, held=held)


def _first_rows(source: FileDataset, names: Iterable[Hashable]) -> Frame:
    return source.table.head(names, source.text) if source.held is None else source.held.select(names)


def _scan(source: FileDataset) -> Scan:
    return scan_of(source.table, source.text) if source.held is None else scan_of_frame(source.held)


def _with_roles_read(source: FileDataset, file: File) -> FileDataset:
    """The time's dates, and the guesses about the target."""
    table, (target, _, _, time), reading = source.table, source.roles, ColumnConversions()
    if is_name(time):
        dates = guess_text(_first_rows(source, [time]), _scan(source), lambda _: False, lambda _: True)[1]
        reading = ColumnConversions(dates=date_forms(dates, file.day_first, table.name)[0])
        if time in table.text_columns and not reading.dates:
            time = table.read([time]).columns[0]
    if time is not None and not is_name(time):
        held = source.held and source.held.without(*filter(is_name, [source.roles.time]))
        source = replace(source, roles=source.roles._replace(time=as_times(time)), held=held)
    if not (file.guess and is_name(target)):
        return replace(source, role_reading=reading)
    first = _first_rows(source, [target]).columns[0]
    if holds_codes(table, target, first):
        return _with_roles_read(_held_if_small(replace(source, text=source.text | {target}), file), file)
    marked = guess_markers(table, [] if isinstance(first, DictionaryColumn) else [target], _scan(source))[0]
    warnings = (*source.warnings, *check_missing_label(table, target, first), *ColumnConversions(marked=marked).notes())
    return replace(source, role_reading=reading._replace(marked=marked), warnings=warnings)


def _with_guesses(
    source: FileDataset, file: File, kept: Iterable[Hashable], texts: Iterable[Hashable] = ()
) -> FileDataset:
    """The columns `kept` are never taken for row numbers, and the `texts` are known to be free text."""
    if source.is_sparse or not source.columns:
        return replace(source, reading=ColumnConversions(guess=True))
    table, first, scan, notes = source.table, _first_rows(source, source.columns), _scan(source), []
    row_numbers = find_row_numbers(table, first.without(*source.text, *kept, *table.time_columns), scan)
    if row_numbers and len(row_numbers) < len(source.columns) - (source.roles.target is None):
        source = source.only([j for j, name in enumerate(source.columns) if name not in row_numbers])
        first = first.without(*row_numbers)
        notes.append(Note(f"Left out {format_list(row_numbers)}, which numbers the rows; `guess=False` keeps it."))
    if codes := [name for name in source.columns if name in table.code_columns and name not in source.text]:
        notes.append(Note(f"Read {format_list(codes)} as codes, for their spelling; `guess=False` reads numbers."))

    def is_open(name: Hashable) -> bool:
        return name not in source.text and name not in table.declared_levels

    # A text file has decided for itself which columns are numbers.
    numbers, dates = guess_text(first, scan, lambda name: is_open(name) and table.columns_with_words is None, is_open)
    forms, doubts = date_forms(dates, file.day_first, table.name)
    forms |= {name: table.time_columns[name] for name in source.columns if name in table.time_columns and is_open(name)}
    forms |= guess_compact_dates(first.without(*forms), scan, is_open)
    undated = first.without(*forms)
    marked, unsigned = guess_markers(
        table, [name for name, c in undated.items() if not isinstance(c, DictionaryColumn)], scan
    )
    reading = ColumnConversions(True, numbers, forms, marked, unsigned, find_texts(undated, is_open).union(texts))
    return replace(source, reading=reading, warnings=(*source.warnings, *notes, *reading.notes(), *doubts))


def open_like(
    path: Any,
    schema: Schema,
    layout: Layout | None,
    reading: ColumnConversions,
    roles: Roles | None = None,
    for_fit: bool = False,
) -> FileDataset:
    """A later file's columns for a fitted model: by name or, where either file had no header, by position."""
    file, roles = as_file(path, reading.guess), roles or Roles()
    if layout is not None and file.missing is None and file.keep is None:
        file = replace(file, missing=layout.missing, keep=layout.keep)
    table, target = _open_with_header_guessed_from(file, schema), roles.target if is_name(roles.target) else None
    if is_sparse := isinstance(table, SparseTable) and schema.names is None:
        columns = _sparse_columns(table, schema, layout, target)
    else:
        if isinstance(table, SparseTable):
            table.include(schema.names or ())
        columns, target = _match_columns(table, schema, layout, target)
    roles = _roles_in(
        table, roles if target is None else roles._replace(target=target), for_fit or roles.target is None
    )
    names = schema.names or range(len(schema.kinds))
    text = frozenset(() if is_sparse else (columns[position] for position in np.flatnonzero(are_spelled(schema.kinds))))
    text |= _text_roles(table, roles)
    source = FileDataset(
        table, tuple(columns), names, text, roles, schema=None if for_fit else schema, is_sparse=is_sparse
    )
    source = _with_roles_read(source if roles.target is None else _held_if_small(source, file), file)
    if is_sparse or not reading.guess:
        return replace(source, reading=ColumnConversions(reading.guess))
    own, scan = dict(zip(names, columns, strict=True)), _scan(source)

    def scan_by_model_names(wanted: list[Hashable]) -> Iterable[Frame]:
        return (Frame(tuple(wanted), piece.columns) for piece in scan([own[name] for name in wanted]))

    # A column that is stored as dates needs no second look.
    spelled = [name for name in reading.dates if own[name] not in table.time_columns]
    new = reading_of_new(reading, scan_by_model_names, spelled, file.day_first)
    unmarked = [name for name in reading.unsigned - reading.marked if own[name] not in table.text_columns]
    found = guess_markers(table, [own[name] for name in unmarked if file.guess], scan)[0]
    newly = ColumnConversions(marked=frozenset(name for name in unmarked if own[name] in found))
    new = new._replace(dates={**reading.dates, **new.dates}, marked=reading.marked | newly.marked)
    return replace(source, reading=new, warnings=(*source.warnings, *newly.notes()))


def _sparse_columns(table: Any, schema: Schema, layout: Layout | None, target: Hashable | None) -> list[Hashable]:
    if layout is not None and layout.unused is not None:
        unused = {layout.target, *layout.unused}
        wanted = [name for name in layout.names if name not in unused]
    elif isinstance(table, SvmlightTable):
        wanted = table.features_for(len(schema.kinds))
    else:
        return [name for name in table.names if name != table.find("last" if target is None else target)]
    table.include(wanted)
    return match_names(table.names, wanted)


def _open_with_header_guessed_from(file: File, schema: Schema) -> Table:
    """Where all columns are text, the model's names and levels tell best whether a first row is a header."""
    if file.header is not None or file.names is not None or len(schema.positions[CATEGORICAL]) < len(schema.kinds):
        return open_file(file)
    storage = storage_of(file)
    table = open_file(replace(file, header=False), storage)
    if table.has_header:  # the format always has one
        return table
    first = next(table.batches(1, text=table.names)).columns
    cells = {str(c.values[c.codes[0]]) for c in first if isinstance(c, DictionaryColumn) and c.codes[0] >= 0}
    levels = len(cells.intersection(chain.from_iterable(schema.levels)))
    names = len({cell.casefold() for cell in cells}.intersection(str(name).casefold() for name in schema.names or ()))
    return table if levels > names else open_file(replace(file, header=True) if names else file, storage)


def _match_columns(
    table: Table, schema: Schema, layout: Layout | None, target: Hashable | None
) -> tuple[list[Hashable], Hashable | None]:
    """The file's name for each of the schema's columns, and for the `target` if there is one."""
    if schema.names is not None and table.has_header and (layout is None or layout.has_header):
        return match_names(table.names, schema.names), None if target is None else table.find(target)

    candidates = {table.names, (*table.names, *table.empty_last)}
    matches = {match for names in candidates for match in _matches_by_position(names, schema, layout, target)}
    first_is_unused = layout is not None and layout.names[0] not in (schema.names or ())
    if len(matches) > 1 and first_is_unused and _starts_numbered(table):
        matches = {match for match in matches if table.names[0] not in match[0]}
    if len(matches) != 1:
        problem = "could be read in several ways" if matches else "do not fit"
        raise InputError(
            f"The {len(table.names)} columns of {table.name} ({format_list(table.names, 3)}) {problem} as the model's "
            f"{len(schema.kinds)}. Give it the training file's columns in their order, or give both files a header."
        )
    columns, found = matches.pop()
    if not set(table.names).issuperset(columns):
        table.keep_empty_last()
    return list(columns), found


def _starts_numbered(table: Table) -> bool:
    """Whether the first column counts up, as a row number that training left out would."""
    first = table.read(table.names[:1]).columns[0]
    return not isinstance(first, DictionaryColumn) and len(first) > 1 and bool((np.diff(first) == 1).all())


def _matches_by_position(
    names: tuple[str, ...], schema: Schema, layout: Layout | None, target: Hashable | None
) -> list[tuple[tuple[Hashable, ...], Hashable | None]]:
    """The file may be laid out like the training rows, with or without their target and dropped columns."""
    if layout is None or schema.names is None or target not in (None, layout.target):
        found = None if target is None else find_column(names, target)
        free = tuple(name for name in names if name != found)
        return [(free, found)] if len(free) == len(schema.kinds) else []
    used = {*schema.names, layout.target}
    orders = [layout.names, [name for name in layout.names if name in used]]
    if target is None:
        orders += [[name for name in order if name != layout.target] for order in orders]
    matches = [dict(zip(order, names, strict=True)) for order in orders if len(order) == len(names)]
    return [(tuple(m[name] for name in schema.names), None if target is None else m[target]) for m in matches]
