"""Resampling a file that is too large for memory."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from .._data.dataset import FileDataset
from .._data.diagnostics import DataProfile
from .._data.prescan import NAMED_TIME, Prescan, prescan_file
from .._leakage.duplicates import describe_duplicates
from .._leakage.time_series import choose_time_columns
from .._learners.base import BatchObserver, ResamplingResult, StreamingLearner
from .._learners.task import LearningTask
from .._metrics.catalogue import select_recorded_metrics
from .._metrics.pointwise import ERROR_RATE
from .._resampling.forward import find_block_start_times
from .._resampling.splits import SplitIndices
from .._resampling.splitters import HoldOut, KFold, Subsampling, TimeSplit, resolve_splitter
from .._resampling.streamed import (
    StreamedHashSplits,
    StreamedRandomSplits,
    StreamedSplits,
    StreamedTimeSplits,
    iter_streamed_indices,
)
from .baseline import resampled_baseline
from .call import EvaluationArguments
from .listeners import MetricCollector, PredictionCollector, compute_mean_weight
from .measures import MetricConfig, segment_names
from .out_of_fold import OutOfFold, Replay
from .result import Evaluation, Procedure
from .warnings import rare_class_warnings


def evaluate_streamed(
    learner: StreamingLearner, call: EvaluationArguments, cv: Any, progress: bool | None
) -> Evaluation | None:
    """None if the plan needs the rows in memory."""
    source, wanted, safeguards, seed = call.source, call.metric_request, call.leakage_options, call.seed
    assert isinstance(source, FileDataset)
    plan = resolve_splitter(cv, source.table.rows, source.roles.time is not None)
    if not isinstance(plan, KFold | Subsampling | HoldOut | TimeSplit) or (isinstance(plan, TimeSplit) and plan.gap):
        return None
    survey, time = prescan_file(source, learner.kinds), NAMED_TIME if source.roles.time is not None else None
    if time is None and (safeguards.guess or isinstance(cv, TimeSplit)):
        series = survey.timeline.series(TimeSplit().k + 1, len(survey.classes))
        names, warnings = choose_time_columns(survey.timeline, series, cv, True, source.names, safeguards.kinds)
        source = replace(source, warnings=(*source.warnings, *warnings))
        if names:
            source, survey, time, plan = source.with_time(names), survey.without(names), names[0], cv or TimeSplit()

    splits: StreamedSplits
    if not isinstance(plan, TimeSplit):
        splits = StreamedRandomSplits(plan, survey, seed)
    elif time is not None:
        splits = StreamedTimeSplits(plan, survey, find_block_start_times(survey.timeline.times(time), plan.k))
    else:
        return None
    profile = DataProfile(source, seek_copies=safeguards.group_duplicates and time is None)
    mean, positive = compute_mean_weight(source), wanted.find_positive_index(survey.classes, survey.class_sizes)
    asked = MetricConfig(wanted, survey.classes, positive, mean is not None, segment_names(source))
    recorded = select_recorded_metrics(wanted, survey.classes, positive, mean is not None, source.segments is not None)

    def run(splits: StreamedSplits, watch: BatchObserver) -> ResamplingResult:
        listener = MetricCollector(recorded, splits.design, source, mean) if recorded else None
        outcome = learner.resample_file(source, survey, splits, ERROR_RATE, watch, listener, call.n_jobs, progress)
        return outcome if listener is None else listener.completed(outcome)

    outcome = run(splits, profile.watch)
    description = profile.describe(survey.schema)
    # Copies are sought during the first run, so that a table with none is read no more often.
    if found := profile.rows.copies():
        rule, count = found
        notes = describe_duplicates(
            rule, count, kept_together=rule.is_conclusive, is_estimate=profile.rows.fraction < 1
        )
        description = description._replace(warnings=(*description.warnings, *notes))
        if rule.is_conclusive:
            splits = StreamedHashSplits(plan, survey, seed, rule, profile.rows)
            outcome = run(splits, iter)
            outcome = outcome._replace(loss_statistics=replace(outcome.loss_statistics, clusters="rows"))
    warnings = list(rare_class_warnings(description, splits.design, splits.is_stratified))
    first = partial(_first_repetition, learner, source, survey, splits, mean)
    replay = Replay(first, outcome.loss_statistics.outer.loss[0].sum(), is_small=False)
    indices = partial(_indices, source, splits)
    procedure = Procedure(learner.name, splits.description, seed, indices, replay, True, splits.is_stratified)
    return Evaluation._of(outcome, description, asked, resampled_baseline(description, outcome), procedure, warnings)


def _first_repetition(
    learner: StreamingLearner, source: FileDataset, survey: Prescan, splits: StreamedSplits, mean: float | None
) -> OutOfFold:
    first, listener = copy(splits), PredictionCollector(mean)
    first.round_count = 1
    learner.resample_file(source, survey, first, ERROR_RATE, iter, listener, -1, None)
    return listener.out_of_fold(survey.classes)


def _indices(source: FileDataset, splits: StreamedSplits) -> SplitIndices:
    task = LearningTask.from_data(
        (source if isinstance(splits, StreamedHashSplits) else source.only([])).load(), ERROR_RATE
    )
    return iter_streamed_indices(splits, task.data, task.y_true)
