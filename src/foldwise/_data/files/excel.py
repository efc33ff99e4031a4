"""Workbooks, through python-calamine. A sheet is copied out as text, so that it is understood just as a CSV file is."""

import csv
from dataclasses import replace
from functools import partial
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ..._errors import InputError, format_list
from ..._formatting import escape_control_characters
from ..columns import to_string_form
from .csv import CsvTable
from .file import File
from .storage import AnonymousFile, Storage

_COVER_SHEET = 0.1  # times the largest sheet's cells; a smaller one holds notes


class ExcelTable(CsvTable):
    def __init__(self, file: File, storage: Storage) -> None:
        sheet = _sheet(storage.unpacked(), file.sheet)
        self._sheet_name = sheet.name

        def write(out: IO[str]) -> None:
            rows = sheet.to_python(skip_empty_area=file.skip is None)
            csv.writer(out, delimiter="\t").writerows(map(to_string_form, row) for row in rows)

        as_text = replace(file, separator="\t", decimal=".", encoding="utf-8")
        super().__init__(as_text, Storage(AnonymousFile.of_text(write), storage.name))
        self.path = storage.path

    @property
    def _stored_as(self) -> list[str]:
        return []

    def _format(self) -> str:
        return f"a workbook, sheet {escape_control_characters(self._sheet_name)}"


def _sheet(storage: Storage, wanted: str | int | None) -> Any:
    """The sheet that is `wanted`, or the first that holds a table."""
    try:
        with storage.open() as stream:
            book = CalamineWorkbook.from_filelike(stream)
        load = partial(book.get_sheet_by_name, load_merged_cells=False)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if wanted is not None:
            return load(_sheet_name([sheet.name for sheet in sheets], str(wanted), storage.name))
        shown = [load(sheet.name) for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    except CalamineError as error:
        raise InputError(f"Cannot read {storage.name} as a workbook ({error}). Save it again, or as CSV.") from error
    if not shown:
        raise InputError(f"{storage.name} shows no sheet of cells. Name one with `File(path, sheet=...)`.")
    largest = max(sheet.height * sheet.width for sheet in shown)
    return next(sheet for sheet in shown if sheet.height * sheet.width >= _COVER_SHEET * largest)


def _sheet_name(names: list[str], wanted: str, book: str) -> str:
    known = {str(place): name for place, name in enumerate(names, 1)} | {name.casefold(): name for name in names}
    if wanted.casefold() not in known:
        raise InputError(f"{book} has no sheet {wanted!r}; use one of {format_list(names, 20)}.")
    return known[wanted.casefold()]
