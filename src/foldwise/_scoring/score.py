"""Score any model's predictions."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import product
from numbers import Real
from typing import Any, Literal

import numpy as np

from .._data.columns import Frame, to_string_forms
from .._data.labels import check_same_labels, lookalikes
from .._data.weights import check_positive_weight
from .._errors import InputError, check_bool, check_choice, check_fraction
from .._inference.paired import check_margin
from .._metrics.catalogue import MetricRequest
from .._metrics.pointwise import LOSSES, MeanLoss
from .._metrics.summary import MOST_SCORES
from .._metrics.tables import in_batches
from .aliases import Aliases, find_aliases
from .answers import UNEQUAL_SAMPLES
from .arguments import open_answers, open_logs
from .logs import NO_ROWS, Logs, Pass
from .measures import Measures
from .result import Score
from .scored import NOTHING_TO_SCORE, Scoring, label_counts
from .totals import Request, Totals, compacted, merged, needs_rereading, ranking_metrics, scores_within, totals_of


def score(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    scores: Any = None,
    correct: Any = None,
    model: Any = None,
    threshold: float = 0.5,
    metrics: Any = None,
    positive: Any = None,
    sample_weight: Any = None,
    data: Any = None,
    by: Any = None,
    groups: Any = None,
    loss: str | None = None,
    missing: Literal["wrong", "drop"] | None = None,
    against: str | None = None,
    level: float = 0.95,
    margin: float | None = None,
    guess: bool = True,
    executor: Executor | None = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
) -> Score:
    """The error of predictions that are already made, with its interval.

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted values. For several models, `y_pred` is a dict or a frame.
        With `data`, they are a column name and one or a list of column names.
    scores
        Probabilities or other scores: one column for two classes, or an array with a column for each class in sorted
        order; for several models, a dict of those. With `data`, a list names one column for each model, and a dict
        may give a model's column for each class.
    correct
        In place of all three: whether each answer was right, as 1 and 0, true and false or right and wrong. With
        `data`, it names a column for each model. Name the question as `groups` if it has several rows.
    model
        For a long log of `correct`, the column that names each row's model. It is read into memory.
    threshold
        With no `y_pred`, a row is predicted positive if its score is at least this.
    metrics, positive
        As for `evaluate`. One column of scores needs `positive`, unless one class is 1, true or yes.
    sample_weight
        Survey weights, or with `data` a column name.
    data
        A frame, or files, which are streamed: a path, a pattern, a folder, a `File`,
        or a list of those.
    by
        Each row's segment, or with `data` a column name. A list of them is crossed. Each segment gets its own
        metrics, and its own differences between models.
    groups
        Each row's group, such as its user, or with `data` a column name. Intervals and tests then allow
        for the rows of one group being alike.
    loss
        "zero-one" gives an error rate, and "squared" the mean squared error of numeric predictions. By default
        it is the first, unless the `metrics` are of numbers.
    missing
        What a missing prediction means: "wrong", or "drop" to leave the row out for every model.
        By default it is refused. Rows with no true value are always left out, and counted in a warning.
    against
        A model's name. Only each other model and this one make a pair, and the result has a `gate`.
    level
        The confidence of the intervals in the report, `segments` and `pairs`.
    margin
        Two models whose difference lies surely within this are called equivalent.
    guess
        False turns off the guesses about cells and rows, such as that `Yes` and `yes` are one label.
    executor
        Any `concurrent.futures.Executor`, such as Dask's `client.get_executor()`. Its workers read the files.
    n_jobs, progress
        Threads, on which the result does not depend, and whether to show a progress bar.

    Examples
    --------
    >>> score(["cat", "dog", "dog", "cat"], ["cat", "dog", "cat", "cat"]).error
    0.25
    """
    _check_given(y_true, y_pred, scores, correct, model)
    wanted = MetricRequest.from_arguments("accuracy" if correct is not None and metrics is None else metrics, positive)
    level, guess = check_fraction("level", level), check_bool("guess", guess)
    if correct is not None and (
        loss or positive is not None or any(m not in ("accuracy", "error") for m in wanted.specs)
    ):
        raise InputError("Right and wrong answers give only accuracy and error; for more, give `y_true` and `y_pred`.")
    if scores is None and wanted.reads & {"rank", "probability"}:
        raise InputError(
            "Some of the `metrics` need `scores`; give those, or use a metric such as balanced_accuracy or f1."
        )
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or math.isnan(threshold):
        raise InputError(f"`threshold` must be a number, not {threshold!r}.")
    weighted, grouped = sample_weight is not None, groups is not None
    if correct is None:
        logs, models, score_columns, by_count = open_logs(
            y_true, y_pred, scores, by, sample_weight, groups, data, guess
        )
        source = logs
    else:
        if model is not None and executor is not None:
            raise InputError("A long log is paired in memory; leave out `executor`, or give each model a column.")
        logs, models, by_count, source = open_answers(correct, model, by, sample_weight, groups, data, guess)
        weighted = len(logs.names) > 1 + len(models) + by_count + grouped
    against = _against(against, models)
    metric = _plain_metric(loss, wanted, logs, scores is not None)
    counts_as_wrong = missing is not None and check_choice("missing", missing, ("wrong", "drop")) == "wrong"
    if counts_as_wrong and (metric.reads != "class" or scores is not None):
        lacking = metric.noun if scores is None else "score"
        raise InputError(f'A missing prediction has no {lacking}; give `missing="drop"`.')
    request = Request(
        models,
        metric,
        missing,
        logs.guess,
        wanted,
        has_predictions=y_pred is not None or correct is not None,
        by=by_count,
        weighted=weighted,
        grouped=grouped,
        is_streamed=logs.are_files,
        of_answers=correct is not None,
        day_first=source.day_first,
    )
    read = partial(logs.read, n_jobs=n_jobs, executor=executor, progress=progress)
    aliases = None
    if scores is not None:
        truths = read(Pass(request, label_counts, only_truth=True))
        scoring = Scoring.of(truths, score_columns, wanted, float(threshold), logs.guess)
        request = replace(request, scoring=scoring)
        aliases = Aliases([scoring.aliases], []) if scoring.aliases else None

    totals = _totals(read, request, aliases)
    if logs.guess and (more := find_aliases(totals, request)):
        aliases = more._replace(labels=[more.labels[0] if aliases is None else aliases.labels[0], *more.labels[1:]])
        totals = _totals(read, request, aliases)
    if not totals.rows:
        raise InputError(NOTHING_TO_SCORE)
    check_positive_weight(totals.weights[1], "sample_weight")
    if needs_rereading(totals, request):
        totals = _reread(totals, logs, request, aliases)
    measures = Measures(request, totals)
    margin = check_margin(margin, measures.metrics[0] if wanted.specs or positive is not None else metric)
    notes = (
        *source.warnings,
        *[UNEQUAL_SAMPLES] * (weighted and sample_weight is None),
        *(aliases.notes() if aliases else ()),
    )
    result = Score(measures, level, margin, against, (source.description,), notes)
    _check_spelling(result)
    if any(not isinstance(spec, str) for spec in wanted.specs):
        _ = result.metrics  # so that a fault in a user's metric is refused here
    return result


def _check_given(y_true: Any, y_pred: Any, scores: Any, correct: Any, model: Any) -> None:
    if correct is not None:
        if not (y_true is None and y_pred is None and scores is None):
            raise InputError(
                "`correct` stands for the truth and the predictions; leave out `y_true`, `y_pred` and `scores`."
            )
    elif model is not None:
        raise InputError("`model` is for a long log of `correct`; for other logs, give a column for each model.")
    elif y_pred is None and scores is None:
        raise InputError("Give the predictions as `y_pred`, `scores` such as probabilities, or `correct`.")
    elif y_true is None:
        raise InputError("Give the true values as `y_true`, or whether each row was right as `correct`.")


def _against(given: Any, models: tuple[str, ...]) -> str | None:
    if given is None:
        return None
    if len(models) < 2:
        raise InputError("`against` needs another model to compare; give a column for each.")
    if given not in models:
        given = {name.casefold(): name for name in models}.get(str(given).casefold(), given)
    return check_choice("`against` model", given, models)


def _plain_metric(loss: str | None, wanted: MetricRequest, logs: Logs, has_scores: bool) -> MeanLoss:
    """A user's own loss may be of either kind, and then fractions show it to be of numbers."""
    if loss is None:
        is_number = "number" in wanted.reads or (wanted.reads == {"either"} and not has_scores and logs.has_fractions())
        loss = "squared" if is_number else "zero-one"
    metric = LOSSES[check_choice("loss", loss, LOSSES)]
    wanted.check("class" if metric.binary else "number")
    if has_scores and not metric.binary:
        raise InputError("`scores` are a classifier's; give a regressor's predictions as `y_pred`.")
    return metric


def _pieces(frames: Iterable[Frame], request: Request, aliases: Aliases | None) -> Iterator[Totals]:
    return totals_of(frames if aliases is None else map(aliases.apply, frames), request)


def _totals(read: Callable[[Pass], Iterator[Totals]], request: Request, aliases: Aliases | None) -> Totals:
    def of_frames(frames: Iterable[Frame]) -> list[Totals]:
        return compacted(_pieces(frames, request, aliases), request)

    def as_one(pieces: Iterable[Totals]) -> list[Totals]:
        return [merged(pending, request)] if (pending := compacted(pieces, request)) else []

    if not (whole := as_one(read(Pass(request, of_frames, as_one)))):
        raise InputError(NO_ROWS)
    return whole[0]


def _reread(totals: Totals, logs: Logs, request: Request, aliases: Aliases | None) -> Totals:
    """Quantiles of the scores give each model's figures, but only the rows show what groups or two models share."""
    measures, found = Measures(request, totals), {}
    for metric, by_segment in product(ranking_metrics(request), {False, request.segmented}):
        pieces = (piece for part in logs.parts(request) for piece in _pieces(part.frames, request, aliases))
        batches = in_batches((scores_within(totals, piece) for piece in pieces), MOST_SCORES // 2)
        found[metric.key, by_segment] = totals.summary.influences(metric, measures.view(by_segment), batches)
    return replace(totals, reread=found)


def _check_spelling(result: Score) -> None:
    for name, confusion in result.confusions.items():
        named = np.array([label is not None for label in result.classes])
        true, predicted = (result.classes[confusion.any(axis) & named] for axis in (1, 0))
        # Rows of a single class can all be wrong in good faith.
        if len(true) > 1 or lookalikes(to_string_forms(result.classes)):
            check_same_labels(true, predicted, "the true values", repr(name))
