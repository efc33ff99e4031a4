"""`foldwise predict`: stream a file through a saved naive Bayes model, in bounded memory."""

import json
import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from ..._errors import InputError, format_list
from .. import options
from ..output import print_diagnostic, print_json

if TYPE_CHECKING:
    from ..._data.columns import Column, Frame
    from ..._data.containers import Features
    from ..._data.dataset import FileDataset
    from ..._data.encoding import EncodedFeatures
    from ..._data.table import Table
    from ..._naive_bayes.explanation import Explanation
    from ..._naive_bayes.model import BayesModel

_MAX_VALUES_PER_BATCH = 2**21  # probabilities and contributions that are in memory at once


@click.command("predict")
@click.argument("model_path", metavar="MODEL")
@click.argument("file")
@click.option("--out", "output_path", metavar="FILE", help="Write a .csv or .parquet file instead of standard output.")
@options.string_list_option("--keep", "kept_columns", help="Columns of FILE to copy to the output.")
@click.option(
    "--reasons", "add_reasons", is_flag=True, help="Add each row's three largest contributions, with feature values."
)
@click.option(
    "--explain",
    "add_contributions",
    is_flag=True,
    help="Add each feature's contribution to the log odds against the runner-up class.",
)
@options.jobs
@options.as_json
@options.file_format
def run_predict(
    model_path: str,
    file: str,
    output_path: str | None,
    kept_columns: list[str],
    add_reasons: bool,
    add_contributions: bool,
    n_jobs: int,
    as_json: bool,
    make_file: options.FileFactory,
) -> None:
    """Predict the rows of FILE with a saved MODEL.

    MODEL is a file that `foldwise fit` saved. The output has one row per input row: the --keep columns, the predicted
    class, and the probability of each class.
    """
    from ..._data.diagnostics import unseen_level_warnings
    from ..._data.file_inputs import open_like
    from ..._data.files.write import PARQUET_SUFFIXES, write_csv, write_table
    from ..._naive_bayes.saving import load_model
    from ..._runtime.atomic import check_output_path
    from ..._runtime.progress import Progress

    input_paths = [model_path, file]
    if output_path is not None:
        check_output_path(output_path, input_paths)
    model = load_model(model_path)
    source = open_like(make_file(file), model.schema, model.file_layout, model.conversions)
    table = source.table
    kept_names = list(dict.fromkeys(table.find(column) for column in kept_columns))

    values_per_row = len(model.classes)
    if add_reasons or add_contributions:
        values_per_row += len(model.schema.kinds)
    batch_size = max(1, _MAX_VALUES_PER_BATCH // values_per_row)
    is_output_typed = as_json or str(output_path).lower().endswith(PARQUET_SUFFIXES)
    unseen_counts: Counter[Hashable] = Counter()

    def iter_output_frames() -> Iterator["Frame"]:
        show_progress = None if output_path else False  # a bar would interleave with rows on the terminal
        with Progress("Predicting", table.rows, show_progress) as progress:
            for features, kept_frame in _iter_input_batches(source, kept_names, batch_size, is_output_typed):
                encoded = model.encode(features)
                unseen_counts.update(encoded.unseen)
                predictions = _predict_batch(model, features, encoded, add_reasons, add_contributions, n_jobs)
                yield predictions if kept_frame is None else _join_columns(kept_frame, predictions)
                progress.advance(encoded.size)

    if output_path is not None:
        write_table(iter_output_frames(), output_path, input_paths)
    elif as_json:
        _print_json_rows(iter_output_frames())
    else:
        write_csv(iter_output_frames(), sys.stdout)
    warnings = [*source.origin.warnings, *unseen_level_warnings(unseen_counts)]
    _print_summary(table, warnings, output_path, as_json)


def _iter_input_batches(
    source: "FileDataset", kept_names: list[Hashable], batch_size: int, is_output_typed: bool
) -> Iterator[tuple["Features", "Frame | None"]]:
    """Yield the features and the kept columns (None if there are none) of at most `batch_size` rows at a time.

    Kept columns are read as text, which preserves a value such as "0089". The exceptions are dates, and all columns if
    both the input and the output format store typed values.
    """
    from ..._data.containers import count_rows, take_rows

    table = source.table
    is_input_typed = table.columns_with_words is None
    if is_input_typed and is_output_typed:
        text_names = []
    else:
        text_names = [name for name in kept_names if name not in table.time_columns]

    kept_frames = None
    for features, _ in source.frames():
        row_count = count_rows(features)
        if kept_names and kept_frames is None:
            # Every frame but the last has the length of the first, so the two readers stay aligned.
            kept_frames = table.batches(row_count, kept_names, text_names)
        kept_frame = None if kept_frames is None else _restore_stored_types(next(kept_frames), table)
        for start in range(0, row_count, batch_size):
            rows = slice(start, min(start + batch_size, row_count))
            yield take_rows(features, rows), None if kept_frame is None else kept_frame.take(rows)


def _restore_stored_types(frame: "Frame", table: "Table") -> "Frame":
    """Undo the reader's conversions of dates to seconds, booleans to text and integers to floats."""
    from ..._data.columns import DictionaryColumn, factorize
    from ..._data.reading import ColumnConversions

    frame = ColumnConversions(dates=table.time_columns).with_dates_restored(frame)
    restored_columns: dict[Hashable, Column] = {}
    for name, column in frame.items():
        if name in table.boolean_columns:
            factorized = factorize(column)
            restored_columns[name] = DictionaryColumn(factorized.values == "True", factorized.codes)
        elif name in table.integer_columns and not isinstance(column, DictionaryColumn):
            factorized = factorize(column)  # unlike an integer array, this can represent missing values
            if factorized.values.dtype.kind == "f":
                restored_columns[name] = DictionaryColumn(factorized.values.astype(int), factorized.codes)
    return frame.with_columns(restored_columns)


def _predict_batch(
    model: "BayesModel",
    features: "Features",
    encoded: "EncodedFeatures",
    add_reasons: bool,
    add_contributions: bool,
    n_jobs: int,
) -> "Frame":
    """Return the computed columns of the output. `encoded` is `model.encode(features)`."""
    from ..._data.columns import DictionaryColumn, Frame, to_string_forms
    from ..._naive_bayes.explanation import explain_predictions, format_top_reasons
    from ..._naive_bayes.kernels import POSTERIOR

    probabilities = model.compute_scores(encoded, POSTERIOR, n_jobs)
    columns: dict[Hashable, Column] = {"predicted": DictionaryColumn(model.classes, model.predict(encoded, n_jobs))}
    for class_name, class_probabilities in zip(to_string_forms(model.classes), probabilities.T, strict=True):
        columns[f"P({class_name})"] = class_probabilities

    if add_reasons or add_contributions:
        explanation = explain_predictions(model, encoded)
        if add_reasons:
            for rank, reasons in enumerate(format_top_reasons(explanation, features, model.conversions), start=1):
                columns[f"reason {rank}"] = reasons
        if add_contributions:
            columns.update(_make_contribution_columns(model, explanation))
    return Frame(tuple(columns), tuple(columns.values()))


def _make_contribution_columns(model: "BayesModel", explanation: "Explanation") -> dict[Hashable, "Column"]:
    """Return the columns of --explain. In each row, "prior" and the "from ..." columns sum to "log_odds"."""
    from ..._data.columns import DictionaryColumn

    contributions = explanation.contributions
    if hasattr(contributions, "toarray"):  # a sparse matrix
        contributions = contributions.toarray()
    columns: dict[Hashable, Column] = {
        "runner_up": DictionaryColumn(model.classes, explanation._runner_up_indices),
        "log_odds": explanation.log_odds,
        "prior": explanation.prior,
    }
    for feature_name, feature_contributions in zip(explanation.columns, contributions.T, strict=True):
        columns[f"from {feature_name}"] = feature_contributions
    return columns


def _join_columns(kept_frame: "Frame", predictions: "Frame") -> "Frame":
    from ..._data.columns import Frame

    conflicting_names = set(kept_frame.names) & set(predictions.names)
    if conflicting_names:
        raise InputError(
            f"--keep conflicts with the output's column {format_list(sorted(map(str, conflicting_names)))}; "
            "rename it in FILE, or remove it from --keep."
        )
    return Frame((*kept_frame.names, *predictions.names), (*kept_frame.columns, *predictions.columns))


def _print_json_rows(frames: Iterable["Frame"]) -> None:
    """Print {"rows": [...]} one row at a time, since all the rows may not fit in memory."""
    from ..._data.columns import DictionaryColumn
    from ..._data.segments import as_objects
    from ..._formatting import to_json_value

    def to_json_list(column: "Column") -> list[Any]:
        if isinstance(column, DictionaryColumn):
            column = column.lookup(as_objects(column).values, missing=None)
        return to_json_value(column)

    prefix = '{"rows": [\n'
    for frame in frames:
        for row in zip(*map(to_json_list, frame.columns), strict=True):
            sys.stdout.write(prefix + json.dumps(dict(zip(frame.names, row, strict=True))))
            prefix = ",\n"
    sys.stdout.write("\n]}\n")


def _print_summary(table: "Table", warnings: list[str], output_path: str | None, as_json: bool) -> None:
    """Report what was read. This goes to standard error, unless it is JSON and the rows were written to a file."""
    from ..._formatting import format_count, format_warnings

    if output_path is not None and as_json:
        print_json({"rows": table.rows, "out": output_path, "read_as": table.description, "warnings": warnings})
        return
    summary = f"{table.name}: {format_count(table.rows, 'row')} read as {table.description}"
    if output_path:
        summary += f"; wrote {output_path}"
    print_diagnostic(summary)
    for line in format_warnings(warnings):
        print_diagnostic(line)
