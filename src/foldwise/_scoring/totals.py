"""All that a score keeps of its rows: accumulators, which merge across batches, files and machines."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .._data.cells import as_numbers
from .._data.columns import (
    Column,
    DictionaryColumn,
    Frame,
    factorize,
    from_objects,
    is_missing,
    split_like,
    stack_frames,
    to_string_form,
)
from .._data.labels import add_labels, distinct_labels
from .._data.limits import MAX_CLASSES
from .._data.numerals import without_zero_decimals
from .._data.segments import as_objects, check_segment_count, crossed
from .._data.table import PART_ROWS
from .._data.weights import as_weights
from .._errors import InputError
from .._metrics.accumulator import Accumulator
from .._metrics.base import Metric, MetricInput
from .._metrics.catalogue import MetricRequest
from .._metrics.influences import Influences
from .._metrics.pointwise import R2, MeanLoss
from .._metrics.predictions import PredictionBatch, Scores
from .._metrics.ranking import RankingMetric
from .._metrics.summary import Summary
from .._metrics.tables import CaseTable
from .counting import distinct_rows
from .scored import Scoring

_LEAST_PENDING = 2**21  # clusters and confusion entries held before they are merged
_MOST_UNASKED_CASES = 2**18  # combinations of cluster and classes, kept for the default metrics
_LARGEST_VALUE = 1e70  # so that the square of a squared error is finite


@dataclass(frozen=True)
class Request:
    """What is asked of frames whose columns are the truth, any predictions, segments, scores, weights and groups."""

    models: tuple[str, ...]
    metric: MeanLoss
    missing: str | None
    guess: bool
    wanted: MetricRequest
    has_predictions: bool
    by: int  # columns
    weighted: bool
    grouped: bool
    is_streamed: bool = field(compare=False)
    scoring: Scoring | None = field(default=None, compare=False)
    of_answers: bool = False  # the predictions only say whether each row was right
    day_first: bool | None = field(default=None, compare=False)  # in segments that are dates

    @property
    def segmented(self) -> bool:
        return self.by > 0

    @property
    def labels(self) -> int:
        """The columns of the truth and of predictions."""
        return 1 + len(self.models) * self.has_predictions

    @property
    def needs_cases(self) -> bool:
        """Whether the predicted classes must be kept by cluster, however many they are."""
        return bool(self.wanted.specs) or self.weighted

    @cached_property
    def summarised(self) -> tuple[Metric, ...]:
        """The metrics of numbers or scores that need more than the accumulators."""
        if self.metric.reads == "class":
            return () if self.scoring is None else self.scoring.metrics
        metrics = (self.metric, *self.wanted.bind("number", None, 0, False))
        return tuple(metric for metric in metrics if self.weighted or metric.key != "mse") or (R2,)


class Clusters(NamedTuple):
    """Pairs of a segment and a group. Some may have no rows."""

    segment: np.ndarray  # into Totals.segments
    group: np.ndarray  # a code from 0
    group_names: Any  # an Arrow array with a name for each code, or None without groups


@dataclass(frozen=True, eq=False)
class Totals:
    """Labels and segments are Python objects. Their codes count from 1, and 0 is a missing one."""

    labels: np.ndarray
    segments: np.ndarray
    clusters: Clusters
    accumulators: list[Accumulator]  # one a model, each with an item of `by_row` for each cluster
    squared_differences: np.ndarray  # (pairs of models, segments): of the rows' losses, summed
    summary: Summary  # its parts are the segments
    weights: tuple[float, float]  # the least and the most
    unlabelled: int  # rows with no true value, which are left out
    unanswered: int  # other rows that lack a prediction
    reread: dict[tuple[str, bool], Influences] = field(default_factory=dict)  # by metric, and whether by segment

    @property
    def rows(self) -> int:
        return int(self.accumulators[0].by_split.size[0])

    @property
    def size(self) -> int:
        entries = sum(len(accumulator.confusion.entries()[0]) for accumulator in self.accumulators)
        return len(self.clusters.segment) + self.summary.size + entries


def totals_of(frames: Iterable[Frame], request: Request) -> Iterator[Totals]:
    """Of a run of frames, in pieces. Where rows repeat, each distinct one is scored only once."""
    repeated = []
    is_plain = request.metric.reads == "class" and not (request.grouped or request.weighted)
    for frame in _stacked(frames) if request.grouped else frames:
        if is_plain and request.scoring is None and (distinct := distinct_rows(frame)):
            repeated.append(distinct)
        elif is_plain and request.scoring and not request.segmented and (found := _of_plain_scores(frame, request)):
            yield found
        else:
            yield _of_rows(frame, None, request)
    if repeated:
        rows, counts = zip(*repeated, strict=True)
        yield _of_rows(stack_frames(rows), np.concatenate(counts).astype(np.float64), request)


def _stacked(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Into long ones, since each merging of groups sorts them all again."""
    held: list[Frame] = []
    for frame in frames:
        held.append(frame)
        if sum(map(len, held)) >= PART_ROWS:
            yield stack_frames(held)
            held = []
    if held:
        yield stack_frames(held)


def _of_plain_scores(frame: Frame, request: Request) -> Totals | None:
    """The labels repeat even where the scores do not. None if they repeat too little, or if any cell is missing."""
    assert request.scoring is not None
    labelled, scores = _labels_and_scores(frame, request)
    if any(np.isnan(own.values.min(initial=0)) for own in scores) or not (distinct := distinct_rows(labelled)):
        return None
    if any(is_missing(column).any() for column in distinct[0].columns):
        return None
    totals = _of_rows(distinct[0], distinct[1].astype(np.float64), replace(request, has_predictions=True, scoring=None))
    truth = _classes(frame.names[0], frame.columns[0])
    places = request.scoring.places(truth.values).astype(np.min_scalar_type(len(request.scoring.classes)))
    table = CaseTable(np.zeros(len(frame), np.uint8), places.take(truth.codes), ())
    summary = Summary.of(request.summarised, table, scores, totals.clusters.segment, 1)
    return replace(totals, summary=summary._replace(classes=totals.summary.classes))


def _labels_and_scores(frame: Frame, request: Request) -> tuple[Frame, list[Scores]]:
    """The truth and each model's predictions, and each one's scores."""
    names, columns = frame.names[: request.labels], frame.columns[: request.labels]
    if request.metric.reads == "number":
        return Frame(names, tuple(map(partial(_numbers, request.metric), names, columns))), []
    if request.scoring is None:
        return Frame(names, columns), []
    first = request.labels + request.by
    scores = request.scoring.scores(Frame(frame.names[first:], frame.columns[first:]))
    if request.has_predictions:
        return Frame(names, columns), scores
    return Frame((*names, *request.models), (*columns, *map(request.scoring.predictions, scores))), scores


def compacted(pieces: Iterable[Totals], request: Request) -> list[Totals]:
    """Merge pieces whenever they outgrow what is merged so far, which bounds both memory and repeated work."""
    pending: list[Totals] = []
    room = _LEAST_PENDING
    for piece in pieces:
        if room < 0:
            pending = [merged(pending, request)]
            room = max(_LEAST_PENDING, 4 * pending[0].size)
        pending.append(piece)
        room -= piece.size
    return pending


def merged(pieces: Sequence[Totals], request: Request) -> Totals:
    whole = pieces[0] if len(pieces) == 1 else _united(pieces)[0]
    summary = whole.summary.bounded(whole.clusters.segment) if request.is_streamed else whole.summary
    if summary.classes and summary.classes.size > _MOST_UNASKED_CASES and not request.needs_cases:
        summary = summary._replace(classes=None)
    return whole if summary is whole.summary else replace(whole, summary=summary)


def ranking_metrics(request: Request) -> list[Metric]:
    return [metric for metric in request.summarised[1:] if isinstance(metric, RankingMetric)]


def needs_rereading(totals: Totals, request: Request) -> bool:
    return totals.summary.is_thinned and bool(ranking_metrics(request)) and (request.grouped or len(request.models) > 1)


def scores_within(whole: Totals, piece: Totals) -> CaseTable:
    """The scores of a piece of the rows of the `whole`, in its clusters."""
    assert piece.summary.scores is not None
    places = _united([replace(own, summary=Summary()) for own in (whole, piece)])[1]
    back = np.zeros(max(own.max() for own in places) + 1, np.intp)
    back[places[0]] = np.arange(len(places[0]))
    return piece.summary.scores.recoded(back[places[1]])


def _united(pieces: Sequence[Totals]) -> tuple[Totals, list[np.ndarray]]:
    """And where each piece's clusters fall."""
    labels, label_codes = _united_labels([piece.labels for piece in pieces])
    segments, segment_codes = _united_segments([piece.segments for piece in pieces])
    segment = np.concatenate([new[p.clusters.segment] for new, p in zip(segment_codes, pieces, strict=True)])
    group, group_names = np.zeros_like(segment), None
    if pieces[0].clusters.group_names is not None:
        from .groups import united_groups

        group_names, group_codes = united_groups([piece.clusters.group_names for piece in pieces])
        group = np.concatenate([new[p.clusters.group] for new, p in zip(group_codes, pieces, strict=True)])
    clusters, places = _clusters(segment, len(segments), group, group_names)
    own_places = split_like(places, [piece.clusters.segment for piece in pieces])
    by_model = zip(*(piece.accumulators for piece in pieces), strict=True)
    squares = np.zeros((len(pieces[0].squared_differences), len(segments) + 1))
    for piece, codes in zip(pieces, segment_codes, strict=True):
        np.add.at(squares.T, codes, piece.squared_differences.T)
    sizes = len(clusters.segment), len(segments) + 1
    least, most = zip(*(piece.weights for piece in pieces), strict=True)
    return Totals(
        labels,
        segments,
        clusters,
        [Accumulator.merged(parts, len(clusters.segment), own_places, label_codes) for parts in by_model],
        squares,
        Summary.merged([piece.summary for piece in pieces], own_places, segment_codes, sizes, label_codes),
        (min(least), max(most)),
        sum(piece.unlabelled for piece in pieces),
        sum(piece.unanswered for piece in pieces),
    ), own_places


def _of_rows(frame: Frame, counts: np.ndarray | None, request: Request) -> Totals:
    """Of rows that each stand for `counts` rows."""
    scoring = request.scoring
    labelled, scores = _labels_and_scores(frame, request)
    dropped, (unlabelled, unanswered) = _left_out(labelled, scores, counts, request)
    if dropped.any():
        kept = ~dropped
        frame, labelled, scores = frame.take(kept), labelled.take(kept), [own.take(kept) for own in scores]
        counts = None if counts is None else counts[kept]

    labels = np.empty(0, object)
    if request.metric.reads == "number":
        truth, *responses = map(_finite, labelled.names, labelled.columns)
    else:
        coded = list(map(_classes, labelled.names, labelled.columns))
        labels, codes = _united_labels([column.values for column in coded])
        truth, *responses = (column.lookup(new[1:], 0) for column, new in zip(coded, codes, strict=True))
    segments, clusters, places = _clusters_of(frame, request)
    accumulators = [Accumulator(request.metric, rows=len(clusters.segment)) for _ in responses]
    losses = [a.add(PredictionBatch(truth, r, 0, places, counts)) for a, r in zip(accumulators, responses, strict=True)]
    parts = len(segments) + 1
    by_segment = MetricInput(
        truth, truth, counts, clusters.segment[places] if len(losses) > 1 and parts > 1 else None, parts
    )
    differences = np.reshape([by_segment.total((a - b) ** 2) for a, b in combinations(losses, 2)], (-1, parts))

    weights = as_weights(frame.columns[-1 - request.grouped], "sample_weight") if request.weighted else None
    table = CaseTable.of(places, truth, responses, counts, None if weights is None else weights.copy())
    of_scores = table if scoring is None else table._replace(truth=np.append(0, scoring.places(labels))[truth])
    summary = Summary.of(request.summarised, of_scores, scores, clusters.segment, parts)
    if request.metric.reads == "class" and (
        request.needs_cases
        or not request.grouped
        or np.count_nonzero(accumulators[0].by_row.size) <= _MOST_UNASKED_CASES
    ):
        summary = summary.with_classes(table)
    extremes = (1.0, 1.0) if weights is None else (weights.min(initial=np.inf), weights.max(initial=0))
    return Totals(labels, segments, clusters, accumulators, differences, summary, extremes, unlabelled, unanswered)


def _left_out(
    labelled: Frame, scores: list[Scores], counts: np.ndarray | None, request: Request
) -> tuple[np.ndarray, list[int]]:
    """The rows to drop, and how many lack a true value or a prediction."""
    unlabelled, *lacking = map(is_missing, labelled.columns)
    if scores and request.has_predictions:
        lacking = [rows | np.isnan(own.values).any(1) for rows, own in zip(lacking, scores, strict=True)]
    unanswered = np.any(lacking, axis=0) & ~unlabelled
    left_out = [
        int(np.count_nonzero(rows) if counts is None else counts[rows].sum()) for rows in (unlabelled, unanswered)
    ]
    if request.missing is None and unanswered.any():
        name = next(name for name, rows in zip(request.models, lacking, strict=True) if rows[unanswered].any())
        can_count = request.metric.reads == "class" and not scores
        meanings = '`missing="drop"` to leave such rows out' + ', or `missing="wrong"` to count them' * can_count
        raise InputError(f"Some rows have no prediction in {name!r}. Give {meanings}.")
    return unlabelled | unanswered if request.missing == "drop" else unlabelled, left_out


def _clusters_of(frame: Frame, request: Request) -> tuple[np.ndarray, Clusters, np.ndarray]:
    """The segments, the clusters, and each row's cluster."""
    segments, group_names = np.empty(0, object), None
    segment = group = np.zeros(len(frame), np.int64)
    if request.segmented and len(frame):
        column = crossed(frame.columns[request.labels : request.labels + request.by])
        segments, (new,) = _united_segments([column.values])
        segment = column.lookup(new[1:], 0)
    if request.grouped:
        from .groups import coded_groups

        group_names, group = coded_groups(frame.columns[-1])
    return segments, *_clusters(segment, len(segments), group, group_names)


def _clusters(segment: np.ndarray, segments: int, group: np.ndarray, group_names: Any) -> tuple[Clusters, np.ndarray]:
    """The distinct pairs, and each given pair's place among them. Where they can be few, all are kept."""
    keys, possible = segment, segments + 1
    if group_names is not None:
        keys = np.multiply(group, possible, dtype=np.int64) + segment if segments else group
        possible *= len(group_names)
    pairs = DictionaryColumn(np.arange(possible), keys) if possible <= len(keys) + 1 else factorize(keys)
    group = pairs.values // (segments + 1)
    return Clusters(pairs.values - group * (segments + 1), group, group_names), pairs.codes


def _numbers(metric: Metric, name: Hashable, column: Column) -> np.ndarray:
    if isinstance(column, DictionaryColumn):
        return as_numbers(
            column, f"For {metric.noun}, {name!r}", "Mend those cells, or score it as classes", truths=False
        )
    return column


def _finite(name: Hashable, column: Any) -> np.ndarray:
    numbers = column.astype(float, copy=False)
    if not (np.abs(numbers) < _LARGEST_VALUE).all():
        raise InputError(f"{name!r} has an infinite or enormous value. Correct it, or make it missing.")
    return numbers


def _classes(name: Hashable, column: Column) -> DictionaryColumn:
    coded = as_objects(distinct_labels(column))
    if not isinstance(column, DictionaryColumn) and (fractions := [x for x in coded.values if isinstance(x, float)]):
        raise InputError(
            f"{name!r} holds numbers such as {fractions[0]:g}, not classes. "
            'Give probabilities as `scores`, or `loss="squared"` for a regression.'
        )
    return coded


def _united_labels(lists: Iterable[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The labels of all the lists, and for each list, the new code of each of its codes."""
    labels, codes = np.empty(0, object), []
    for more in lists:
        labels, places = add_labels(labels, more)
        codes.append(np.append(0, 1 + places))
        if len(labels) > MAX_CLASSES:
            raise InputError(
                f"There are more than {MAX_CLASSES:,} classes, which is the limit. "
                'Check the columns, or give `loss="squared"` for a regression.'
            )
    return labels, codes


def _united_segments(lists: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Like `_united_labels`."""
    names = np.concatenate(lists)
    spelled = from_objects(list(map(_segment_key, names.tolist())))
    check_segment_count(len(spelled.values))
    segments = np.empty(len(spelled.values), object)
    segments[spelled.codes[::-1]] = names[::-1]  # the first of each spelling is written last
    return segments, [np.append(0, 1 + own) for own in split_like(spelled.codes, lists)]


def _segment_key(name: Any) -> Hashable:
    """Segments are names rather than labels, so they go by their spelling, but for 7.0. So does each crossed cell."""
    if isinstance(name, tuple):
        return tuple(map(_segment_key, name))
    if name is None:
        return None
    text = name if type(name) is str else to_string_form(name)
    return without_zero_decimals(text) if text[-1:] == "0" else text
