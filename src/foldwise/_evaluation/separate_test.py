"""A model fitted once, and tested on rows that are given apart."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data.columns import Column, DictionaryColumn, to_string_forms
from .._data.dataset import AnyDataset, Dataset, FileDataset, check_not_empty, is_name
from .._data.diagnostics import DataDescription, DataProfile, unseen_level_warnings
from .._data.inputs import open_test, with_segments
from .._data.labels import (
    add_labels,
    check_same_labels,
    check_several_classes,
    encode_labels,
    regression_target,
    respellings,
)
from .._data.respelling import respelling_note
from .._data.timeline import time_blocks
from .._errors import InputError, format_list
from .._formatting import Note, format_count
from .._learners.base import Learner, Predictor, ResamplingResult, StreamingLearner
from .._learners.task import LearningTask
from .._metrics.accumulator import Accumulator
from .._metrics.catalogue import MetricRequest
from .._metrics.design import TIME_BATCHES
from .._metrics.pointwise import MeanLoss
from .._metrics.predictions import PredictionBatch, Scores
from .._resampling.splits import SplitIndices
from .baseline import Baseline, Guess
from .call import EvaluationArguments
from .listeners import PredictionCollector, TestListener, compute_mean_weight, weights_of
from .originals import Choice, Originals
from .out_of_fold import OutOfFold, Replay
from .result import Evaluation, Procedure

_FEWEST_NEW_ROWS, _LEAST_NEW_SHARE = 5, 0.05
_WHAT = "The test set's target"


def evaluate_on_test(
    learner: Learner, call: EvaluationArguments, test: Any, by: Any = None, keep_rows: bool = False
) -> tuple[Evaluation, ResamplingResult]:
    """The call's roles are names of columns in both sets, or values for the test rows. `test` may be open already.

    The outcome has each row's loss if there are groups or times, or if asked to `keep_rows`.
    """
    training, roles, metric = call.source, call.roles, call.primary_metric
    training = training if training.is_large and isinstance(learner, StreamingLearner) else training.load()
    predictor, description, guess, originals = _fit(learner, call, training)
    test_features = test[0] if isinstance(test, tuple | list) else test
    tested = with_segments(open_test(test, training, description.schema, roles), test_features, by)
    tested = tested if tested.is_large and roles.time is None else tested.load()
    clusters = get_cluster_codes(tested) if isinstance(tested, Dataset) else None
    if isinstance(training, Dataset) and isinstance(tested, Dataset) and tested.groups is not None:
        _check_groups_apart(training.groups, tested.groups)

    def run_with(choose: Choice, new_listener: Callable[[Any], Any]) -> _Run:
        run = _Run(metric, tested, description, guess, call.leakage_options.guess, keep_rows or clusters is not None)
        return run.of(learner, predictor, choose, new_listener)

    positive = call.metric_request.find_positive_index(description.classes, description.class_sizes)
    measuring = partial(TestListener, call.metric_request, positive, tested, clusters, metric)
    run = run_with(originals.watch, measuring)
    # Training rows are sought during the first run, so that a test set with none is read only once.
    if is_new := originals.test_for_new_rows():
        run = run_with(is_new, measuring)
    check_not_empty(run.rows, run.unlabelled, tested.origin)
    warnings = [
        *(text for text in tested.origin.warnings if text not in description.warnings),
        *run.warnings(training),
        *originals.warnings,
    ]
    if not originals.warnings and training.origin.path is not None and training.origin.path == tested.origin.path:
        warnings.append("The test file is the training file, so the error is too low; test on other rows.")
    if isinstance(training, Dataset) and isinstance(tested, Dataset):
        warnings += _time_warnings(training.time, tested.time)

    tally, classes = run.accumulator.compute_statistics(clusters), None if run.classes is None else run.classes.united
    if isinstance(tested, Dataset) and tested.time is not None and tested.groups is None and clusters is not None:
        tally = tally.in_time_order(run.accumulator.by_row.summed_by(clusters))
    confusion = None if classes is None else run.accumulator.confusion.matrix(np.arange(len(classes)))
    outcome = run.listener.completed(ResamplingResult(tally, confusion, run.accumulator.by_row))
    copies = np.concatenate(run.copies)
    scored = run.rows - len(copies)
    baseline = Baseline(run.baseline_loss / scored, guess.text)

    def again() -> OutOfFold:
        keeping = PredictionCollector(run.listener.mean_weight)
        run_with(is_new or (lambda *_: None), lambda _: keeping)
        return keeping.out_of_fold(classes, None if clusters is None else np.delete(clusters, copies))

    where = f" of {tested.origin.name} ({tested.origin.read_as})" if tested.origin.name else ""
    plan = f"testing on {format_count(scored, 'row')}{where}"
    indices = partial(_one_split, description.rows, run.rows, copies)
    replay = Replay(again, tally.outer.loss.sum(), is_small=isinstance(tested, Dataset))
    weighs_fits = is_name(roles.weights) and learner.supports_weights  # an array of weights is of the test rows
    procedure = Procedure(learner.name, plan, call.seed, indices, replay, weighs_fits)
    asked = run.listener.asked(classes, run.accumulator.by_row)
    return Evaluation._of(outcome, description._replace(groups=0), asked, baseline, procedure, warnings), outcome


def get_cluster_codes(tested: Dataset) -> np.ndarray | None:
    """For each test row, a code that it shares with the rows that are like it: its group, or its batch of time."""
    if tested.time is None or tested.groups is not None or not len(tested):
        return tested.group_codes
    return time_blocks(tested.time, TIME_BATCHES)


class _Run:
    """One pass over the test set."""

    def __init__(
        self,
        metric: MeanLoss,
        tested: AnyDataset,
        trained: DataDescription,
        guess: Guess,
        respell: bool,
        keep_rows: bool,
    ) -> None:
        self._tested, self._schema, self._guess, self._keep_rows = tested, trained.schema, guess, keep_rows
        self.accumulator = Accumulator(metric, rows=len(tested) if isinstance(tested, Dataset) and keep_rows else 0)
        self.classes = None if trained.classes is None else _TestClasses(trained.classes, respell)
        self.rows, self.unlabelled, self.baseline_loss = 0, 0, 0.0
        self.copies = [np.empty(0, np.intp)]
        self._unseen: Counter[Hashable] = Counter()

    def of(self, learner: Learner, predictor: Predictor, choose: Choice, new_listener: Callable[[Any], Any]) -> "_Run":
        """`new_listener` is given a function that finds all the test set's classes."""
        self.listener = new_listener(self._all_classes)
        for batch in self._tested.batches():
            self.unlabelled += batch.unlabelled
            if len(batch):
                with learner.annotate_errors(batch, "the test set"):
                    response, new_levels = predictor.predict_with_unseen_counts(batch, self._schema)
                    scores = self.listener.scores(predictor, batch)
                self._unseen.update(new_levels)
                self._add(batch, response, scores, choose)
                self.rows += len(batch)
        return self

    def _all_classes(self) -> np.ndarray | None:
        if self.classes is None:
            return None
        for batch in filter(
            len, (self._tested if isinstance(self._tested, Dataset) else self._tested.only([])).batches()
        ):
            self.classes.codes(batch.target)
        return self.classes.united

    def _add(self, batch: Dataset, response: np.ndarray, scores: Scores | None, choose: Choice) -> None:
        truth = regression_target(batch.target, _WHAT) if self.classes is None else self.classes.codes(batch.target)
        if scores is not None and self.classes is not None:
            scores = scores.widened(np.arange(scores.values.shape[1]), len(self.classes.united))
        found = PredictionBatch(truth, response, rows=np.arange(len(batch)), scores=scores)
        if (
            chosen := choose(batch, truth if self.classes is None else DictionaryColumn(self.classes.united, truth))
        ) is not None:
            self.copies.append(self.rows + np.flatnonzero(~chosen))
            found = found.take(chosen)
        if len(found.y_true):
            self.accumulator.add(found if self._keep_rows else found._replace(rows=None))
            self.listener.add(found, batch)
            self.baseline_loss += len(found.y_true) * self._guess.scored(self.accumulator.metric, found.y_true).value

    def warnings(self, training: AnyDataset) -> list[str]:
        """Refuses a test set that is spelled another way, or that is mostly training rows."""
        found, copies = list(unseen_level_warnings(self._unseen)), sum(map(len, self.copies))
        if copies and self.rows - copies < max(_FEWEST_NEW_ROWS, _LEAST_NEW_SHARE * self.rows):
            raise InputError(
                f"{copies:,} of the {self.rows:,} test rows are training rows. Test on other rows, "
                'or give `duplicates="ignore"` for the training error.'
            )
        if copies:
            left_out = f"Left out {format_count(copies, 'test row')} that are training rows too"
            found.append(Note(f'{left_out}; `duplicates="ignore"` scores them.'))
        if self.classes is not None:
            found += self.classes.warnings(
                training.origin.name or "the training rows", self._tested.origin.name or "the test set"
            )
        if self.unlabelled:
            found.append(f"Left out of the test set: {format_count(self.unlabelled, 'row')} with no label.")
        return found


class _TestClasses:
    """The classes of a test set that comes in batches, placed among those of the training rows."""

    def __init__(self, trained: np.ndarray, guess: bool) -> None:
        self.trained, self.united, self.met, self._guess = trained, trained, np.empty(0), guess
        self._places = np.empty(0, np.int64)  # in `united`, of those met

    def codes(self, target: Column) -> np.ndarray:
        labels, earlier = encode_labels(target, _WHAT, batch=True), self._places
        self.met, among_met = add_labels(self.met, labels.classes)
        self.united, self._places = add_labels(self.trained, self.met, True, self._guess)
        if len(moved := np.flatnonzero(self._places[: len(earlier)] != earlier)):
            raise InputError(
                f"The test set has both {str(self.met[moved[0]])!r} and another spelling of that value. "
                "Spell them the same if they are one class, or else rename one."
            )
        return self._places[among_met][labels.codes]

    def warnings(self, training: str, test: str) -> Iterator[str]:
        check_same_labels(self.trained, self.met, training, test, True, self._guess)
        ours, theirs = to_string_forms(self.trained), to_string_forms(self.met)
        if self._guess and (guessed := respellings(ours, theirs, True).items() - respellings(ours, theirs).items()):
            yield respelling_note(dict(sorted(guessed)), "of the test set's labels")
        if len(new := self.united[len(self.trained) :]):
            yield f"The test set has classes that training never met, {format_list(new)}; their rows count as wrong."


def _fit(
    learner: Learner, call: EvaluationArguments, training: AnyDataset
) -> tuple[Predictor, DataDescription, Guess, Originals]:
    seek_copies = call.leakage_options.group_duplicates and call.roles.time is None  # rows of other times are no copies
    if training.is_large and isinstance(learner, StreamingLearner):
        profile = DataProfile(training, seek_copies)
        mean = compute_mean_weight(training) if isinstance(training, FileDataset) else None

        def watch(batches: Iterable[Dataset]) -> Iterable[Dataset]:
            return profile.watch(replace(batch, weights=weights_of(batch, mean)) for batch in batches)

        predictor = learner.fit_batches(training, watch, call.n_jobs)
        assert predictor.schema is not None
        description, originals = profile.describe(predictor.schema), Originals(training, sample=profile.rows)
    else:
        task = LearningTask.from_data(training.load(), call.primary_metric, call.seed, call.n_jobs)
        task = task if task.data.weights is None else task.with_metrics(MetricRequest())
        with learner.annotate_errors(task.data, "the training rows"):
            predictor = learner.fit(task)
        description, originals = task.describe(predictor.encoded), Originals(task.data, task.target_column)
    if not seek_copies or description.schema is None:
        originals = Originals(None)
    if description.classes is None:
        return predictor, description, Guess.mean(task.y_true), originals
    check_several_classes(description.classes, training.origin.target_phrase)
    return predictor, description, Guess.commonest(description.classes, description.class_sizes), originals


def _time_warnings(trained: np.ndarray | None, tested: np.ndarray | None) -> Iterator[str]:
    if trained is not None and tested is not None and (early := int(np.count_nonzero(tested < trained.max()))):
        yield (
            f"{format_count(early, 'test row')} come before the last training row, so this is no test of the future. "
            "For that, give all the rows with `time` and no `test`."
        )


def _check_groups_apart(trained: DictionaryColumn | None, tested: DictionaryColumn) -> None:
    if trained is not None and (
        both := set(to_string_forms(trained.values)).intersection(to_string_forms(tested.values))
    ):
        raise InputError(
            f"The groups {format_list(sorted(both))} are in both the training and the test set; "
            "keep each in one of them."
        )


def _one_split(trained: int, tested: int, left_out: np.ndarray) -> SplitIndices:
    yield np.arange(trained), trained + np.delete(np.arange(tested), left_out)
