"""`Explanation`: each column's contribution to the log odds of a row's predicted class against the runner-up."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._data.columns import DictionaryColumn, Frame, factorize, to_string_form, to_string_forms
from .._data.containers import Features, is_sparse
from .._data.encoding import EncodedFeatures
from .._data.reading import ColumnConversions
from .._data.schema import Schema
from .._errors import InputError
from .._formatting import as_read_only, to_json_value
from .._results.report import ReportBlock, ReportTable, Result
from .._runtime.parallel import split_range
from .kernels import JOINT
from .kinds.sparse import SparseKind
from .model import BayesModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_VALUES_PER_CHUNK = 2**15  # so that temporary arrays stay in the cache
_MIN_CHUNK_ROWS = 16
_MAX_REPORT_ROWS = 20
_MAX_PLOT_BARS = 20
_REASON_COUNT = 3  # per row
_MAX_VALUE_LENGTH = 40  # characters of a value in a reason


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """The log odds of each row's `predicted` class against its `runner_up`, split into a term for each column.

    `log_odds` equals `prior + contributions.sum(axis=1)`. `contributions` has a column for each of `columns`, and is 0
    for a missing value or an unseen category. For a sparse matrix of counts or binary features it is sparse too, and
    `prior` then includes the contribution of a row of zeros.
    """

    log_odds: np.ndarray
    prior: np.ndarray
    contributions: Any
    _schema: Schema
    _classes: np.ndarray
    # Indices into `_classes`.
    _predicted_indices: np.ndarray
    _runner_up_indices: np.ndarray

    @cached_property
    def predicted(self) -> np.ndarray:
        return as_read_only(self._classes[self._predicted_indices])

    @cached_property
    def runner_up(self) -> np.ndarray:
        return as_read_only(self._classes[self._runner_up_indices])

    @property
    def columns(self) -> list[Hashable]:
        return [self._schema.name(j) for j in range(len(self._schema.kinds))]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The same values as one dict per row, whose `contributions` is a dict by column name."""
        fields = self.predicted.tolist(), self.runner_up.tolist(), self.log_odds.tolist(), self.prior.tolist()
        return [
            {
                "predicted": predicted,
                "runner_up": runner_up,
                "log_odds": log_odds,
                "prior": prior,
                "contributions": self._get_row_contributions(row),
            }
            for row, (predicted, runner_up, log_odds, prior) in enumerate(zip(*fields, strict=True))
        ]

    def to_dict(self) -> dict[str, Any]:
        return to_json_value({"rows": self.rows})

    def plot(self, ax: "Axes | None" = None, row: int = 0) -> "Axes":
        """Plot the prior and the largest contributions of one row."""
        from .._plots.models import plot_contributions

        bars = [("(prior)", self.prior[row]), *self._find_largest_contributions(row, _MAX_PLOT_BARS)]
        names = [str(name) for name, _ in bars]
        values = np.array([value for _, value in bars])
        title = f"Row {row}: {to_string_form(self.predicted[row])} against {to_string_form(self.runner_up[row])}"
        return plot_contributions(names, values, title, ax)

    def _get_row_contributions(self, row: int) -> dict[Hashable, float]:
        """Return a row's contributions by column name. If they are sparse, only the stored ones are included."""
        matrix = self.contributions
        if not is_sparse(matrix):
            return dict(zip(self.columns, matrix[row].tolist(), strict=True))
        entries = slice(*matrix.indptr[row : row + 2])
        return dict(zip(map(self._schema.name, matrix.indices[entries]), matrix.data[entries].tolist(), strict=True))

    def _find_largest_contributions(self, row: int, max_count: int) -> list[tuple[Hashable, float]]:
        """Return `(column name, contribution)` pairs, in order of decreasing magnitude."""
        return sorted(self._get_row_contributions(row).items(), key=lambda item: -abs(item[1]))[:max_count]

    def _build_report(self) -> list[ReportBlock]:
        lines = [
            [
                to_string_form(self.predicted[row]),
                to_string_form(self.runner_up[row]),
                f"{self.log_odds[row]:.2f}",
                f"{self.prior[row]:+.2f}",
                ", ".join(
                    f"{name} {value:+.2f}" for name, value in self._find_largest_contributions(row, _REASON_COUNT)
                ),
            ]
            for row in range(min(len(self.predicted), _MAX_REPORT_ROWS))
        ]
        omitted_count = len(self.predicted) - len(lines)
        header = ["Predicted", "Runner-up", "Log odds", "Prior", "Largest contributions"]
        return [ReportTable(header, lines, "llrrl"), f"and {omitted_count:,} more rows" if omitted_count else ""]


class _ClassPairs(NamedTuple):
    """The two classes that are compared in each row. Each array is (row_count,)."""

    predicted: np.ndarray  # class indices
    runner_up: np.ndarray
    # A row with likelihood 0 under every class is scored by the priors alone, so its contributions are 0.
    is_impossible: np.ndarray


@np.errstate(invalid="ignore", over="ignore")
def explain_predictions(model: BayesModel, encoded: EncodedFeatures) -> Explanation:
    if len(model.classes) < 2:
        raise InputError("Cannot explain a model of one class, which has no runner-up; fit it to two or more classes.")
    log_priors = model.parameters.log_priors[: len(model.classes)]
    rows = np.arange(encoded.size)
    scores = model.compute_scores(encoded, JOINT)
    predicted = model.predict(encoded)
    # The other scores are made finite, so that the runner-up is never the predicted class.
    other_scores = np.maximum(scores, np.finfo(np.float64).min)
    other_scores[rows, predicted] = -np.inf
    runner_up = other_scores.argmax(1)
    pairs = _ClassPairs(predicted, runner_up, is_impossible=(scores == log_priors).all(1))

    prior = log_priors[predicted] - log_priors[runner_up]
    has_only_sparse_kinds = all(isinstance(kind, SparseKind) for kind in model.spec.active_kinds.values())
    if is_sparse(encoded.features) and has_only_sparse_kinds:
        contributions, zero_row_contributions = _compute_sparse_contributions(model, encoded, pairs)
        prior += zero_row_contributions
    else:
        contributions = _compute_dense_contributions(model, encoded, pairs)
    log_odds = scores[rows, predicted] - scores[rows, runner_up]
    return Explanation(
        as_read_only(log_odds), as_read_only(prior), contributions, model.schema, model.classes, predicted, runner_up
    )


def _compute_dense_contributions(model: BayesModel, encoded: EncodedFeatures, pairs: _ClassPairs) -> np.ndarray:
    """Return a read-only array of shape (row_count, column_count)."""
    active_kinds = model.spec.active_kinds
    column_count = len(model.schema.kinds)
    contributions = np.empty((encoded.size, column_count))
    for chunk in split_range(encoded.size, max(_MIN_CHUNK_ROWS, _VALUES_PER_CHUNK // column_count)):
        rows = slice(chunk.start, chunk.stop)
        blocks = model.spec.make_blocks(encoded, rows)
        for index, kind in active_kinds.items():
            columns = kind.positions if len(active_kinds) > 1 else slice(None)  # a slice is faster
            contributions[rows, columns] = kind.compute_contributions(
                blocks[index], model.parameters.per_kind[index], pairs.predicted[rows], pairs.runner_up[rows]
            )
    contributions[pairs.is_impossible] = 0
    return as_read_only(contributions)


def _compute_sparse_contributions(
    model: BayesModel, encoded: EncodedFeatures, pairs: _ClassPairs
) -> tuple[Any, np.ndarray]:
    """Return the contributions relative to a row of zeros, as a CSR array, and the contribution of that row."""
    from scipy.sparse import csr_array

    blocks = model.spec.make_blocks(encoded, slice(0, encoded.size))
    shape = encoded.size, len(model.schema.kinds)
    matrices = []
    zero_row_scores = np.zeros(len(model.classes))
    for index, kind in model.spec.active_kinds.items():
        assert isinstance(kind, SparseKind)
        parameters = model.parameters.per_kind[index]
        entries = kind.compute_entry_contributions(blocks[index], parameters, pairs.predicted, pairs.runner_up)
        entries.values[np.repeat(pairs.is_impossible, np.diff(entries.starts))] = 0
        matrices.append(csr_array((entries.values, kind.positions[entries.columns], entries.starts), shape))
        zero_row_scores += kind.get_zero_scores(parameters).sum(1)
    zero_row_contributions = zero_row_scores[pairs.predicted] - zero_row_scores[pairs.runner_up]
    return sum(matrices[1:], matrices[0]), ~pairs.is_impossible * zero_row_contributions


def format_top_reasons(
    explanation: Explanation, features: Features, conversions: ColumnConversions
) -> list[DictionaryColumn]:
    """Return columns of strings such as "age = 61 (+1.20)": each row's largest positive term, its second, and so on.

    The prior counts as a term. A value is missing where a row has no more positive terms.
    """
    contributions = explanation.contributions
    terms = np.column_stack([contributions.toarray() if is_sparse(contributions) else contributions, explanation.prior])
    prior_column = terms.shape[1] - 1
    if isinstance(features, Frame):
        features = conversions.with_dates_restored(features)
    rows = np.arange(len(terms))
    reason_columns = []
    for _ in range(_REASON_COUNT):
        top_columns = np.nan_to_num(terms, nan=0).argmax(1)
        top_terms = terms[rows, top_columns]
        terms[rows, top_columns] = 0  # so that the next iteration finds the next largest
        is_positive = top_terms > 0
        reasons = np.full(len(rows), None)
        for j in np.unique(top_columns[is_positive]).tolist():
            matching_rows = np.flatnonzero((top_columns == j) & is_positive)
            if j == prior_column:
                subjects = ["the prior"] * len(matching_rows)
            else:
                subjects = _describe_values(explanation._schema.name(j), features, j, matching_rows)
            subjects_and_terms = zip(subjects, top_terms[matching_rows].tolist(), strict=True)
            reasons[matching_rows] = [f"{subject} ({term:+.2f})" for subject, term in subjects_and_terms]
        reason_columns.append(DictionaryColumn(np.where(is_positive, reasons, ""), np.where(is_positive, rows, -1)))
    return reason_columns


def _describe_values(name: Hashable, features: Features, j: int, rows: np.ndarray) -> list[str]:
    """Return "name = value" or "name is missing" for each of `rows` of column `j`."""
    values = features.columns[j][rows] if isinstance(features, Frame) else features[rows, np.full(len(rows), j)]
    column = factorize(values)
    descriptions = [f"{name} = {_truncate_value(text)}" for text in to_string_forms(column.values)]
    return column.lookup(np.array(descriptions, object), f"{name} is missing").tolist()


def _truncate_value(text: str) -> str:
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}…"
