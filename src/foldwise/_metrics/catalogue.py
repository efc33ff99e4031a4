"""From the metrics that a user names to those that measure one task, and their baselines."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.columns import to_string_form, to_string_forms
from .._data.labels import LabelIndex
from .._errors import InputError, check_choice, format_list
from . import pointwise, ranking, tabular
from .base import Metric, MetricInput, Response
from .custom import Cost, Loss
from .predictions import Scores

METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        *(pointwise.ERROR_RATE, pointwise.ACCURACY, tabular.BALANCED_ACCURACY, tabular.PRECISION, tabular.RECALL),
        *(tabular.SPECIFICITY, tabular.F1, tabular.F1_MACRO, tabular.MCC, tabular.KAPPA),
        *(ranking.ROC_AUC, ranking.AVERAGE_PRECISION, pointwise.LOG_LOSS, pointwise.BRIER),
        *(pointwise.SQUARED_ERROR, pointwise.RMSE, pointwise.MAE, pointwise.R2),
    )
}
_DEFAULTS = {"class": ("error", "balanced_accuracy"), "number": ("mse", "rmse", "mae", "r2")}
_OF_ONE_CLASS = "precision", "recall", "specificity", "f1"
_SYNONYMS = {"auc": "roc_auc", "sensitivity": "recall", "logloss": "log_loss"}
_POSITIVE_WORDS = "1", "true", "yes"

Spec = str | Cost | Loss


class MetricRequest(NamedTuple):
    """The metrics that a call names, before the classes are known."""

    specs: tuple[Spec, ...] = ()
    positive: Any = None

    @classmethod
    def from_arguments(cls, metrics: Any, positive: Any = None, argument: str = "metrics") -> Self:
        if metrics is None:
            return cls((), positive)
        several = isinstance(metrics, Iterable) and not isinstance(metrics, str | dict)
        if several and argument == "metric":
            raise InputError("`metric` takes one metric; call once for each.")
        named = tuple(_checked(spec, argument) for spec in (metrics if several else [metrics]))
        names = [spec if isinstance(spec, str) else spec.name for spec in named]
        if not names or len(set(names)) < len(names):
            raise InputError(
                f"`{argument}` must name at least one metric, and none twice; it has {format_list(names) or 'none'}."
            )
        return cls(named, positive)

    @property
    def reads(self) -> set[str]:
        """A user's loss of predictions may be of either classes or numbers, and counts as neither."""
        own = {"predict_proba": "probability", "decision_function": "rank", "predict": "either"}
        return {
            METRICS[s].reads if isinstance(s, str) else own[s.response] if isinstance(s, Loss) else "class"
            for s in self.specs
        }

    @property
    def is_regression(self) -> bool:
        return "number" in self.reads

    def check(self, response: Response) -> None:
        for spec in self.specs:
            reads = MetricRequest((spec,)).reads - {"either"}
            if reads and (reads == {"number"}) != (response == "number"):
                name, other = spec if isinstance(spec, str) else spec.name, _DEFAULTS[response]
                meant = "a regressor" if response == "class" else "a classifier"
                raise InputError(f"{name} is for {meant}; use one such as {' or '.join(other[:2])}, or {meant}.")
        if response == "number" and self.positive is not None:
            raise InputError("`positive` names a class, but the target is a number; leave it out.")

    def bind(self, response: Response, classes: np.ndarray | None, positive: int, weighted: bool) -> tuple[Metric, ...]:
        """The named metrics, or else those that cost nothing more."""
        self.check(response)
        return tuple(bind(spec, response, classes, positive, weighted) for spec in self.specs or _DEFAULTS[response])

    def find_positive_index(self, classes: np.ndarray | None, sizes: Any) -> int:
        """The one that was given, or 1, true or yes of two classes, or else the rarest."""
        if classes is None:
            return 0
        if self.positive is None:
            usual = usual_positive(classes)
            return len(sizes) - 1 - int(np.where(sizes > 0, sizes, np.inf)[::-1].argmin()) if usual is None else usual
        place = LabelIndex(texts := to_string_forms(classes)).find([wanted := to_string_form(self.positive)])[0]
        alike = [i for i, text in enumerate(texts) if text.casefold() == wanted.casefold()]
        if place < 0 and len(alike) != 1:
            raise InputError(
                f"`positive` is {wanted!r}, but the classes are {format_list(classes, 10)}; use one of those."
            )
        return int(alike[0] if place < 0 else place)


def _checked(spec: Any, argument: str) -> Spec:
    if isinstance(spec, Cost | Loss):
        if spec.name in METRICS:
            raise InputError(f"{spec.name!r} is the name of a built-in metric; give yours another.")
        return spec
    if not isinstance(spec, str):
        raise InputError(f"`{argument}` takes names, Cost(...) and Loss(function, name), not {spec!r}.")
    name = spec.strip().lower().replace("-", "_")
    return check_choice("metric", _SYNONYMS.get(name, name), METRICS)


def usual_positive(classes: np.ndarray) -> int | None:
    found = [i for i, text in enumerate(to_string_forms(classes[:3])) if text.strip().lower() in _POSITIVE_WORDS]
    return found[0] if len(found) == 1 and len(classes) <= 2 else None


def bind(spec: Spec, response: Response, classes: np.ndarray | None, positive: int, weighted: bool) -> Metric:
    metric = METRICS[spec] if isinstance(spec, str) else spec._metric(response, classes, positive)
    if classes is None:
        return metric
    count = len(classes) - (classes[-1] is None)
    bounds = (0.0, 2.0) if metric.name == "brier" and count > 2 else metric.bounds
    return replace(metric, classes=count, positive=positive, bounds=bounds, binary=metric.binary and not weighted)


def select_recorded_metrics(
    wanted: MetricRequest, classes: np.ndarray | None, positive: int, weighted: bool, segmented: bool
) -> tuple[Metric, ...]:
    """Led by the plain one, or none if its sums and a confusion matrix are enough."""
    response: Response = "number" if classes is None else "class"
    plain = bind(_DEFAULTS[response][0], response, classes, positive, weighted)
    wanted.check(response)
    if not (weighted or segmented or wanted.specs or classes is None):
        return ()
    metrics = [metric for metric in wanted.bind(response, classes, positive, weighted) if metric.key != plain.key]
    if {"probability", "decision"} <= {get_score_form(metric) for metric in metrics}:
        raise InputError(
            "A Loss of decision_function cannot be measured beside a metric of probabilities; call once for each."
        )
    return (plain, *metrics) if metrics or weighted or segmented else ()


def chosen_among(given: Any, metrics: Sequence[Metric], bound: Callable[[Spec], Metric]) -> Metric:
    """One of a result's `metrics`, or one that every result has."""
    own = {metric.name: metric for metric in metrics}
    (spec,) = (
        (given,)
        if isinstance(given, str) and given in own
        else MetricRequest.from_arguments(given, argument="metric").specs
    )
    if (name := spec if isinstance(spec, str) else spec.name) in own:
        return own[name]
    if name in (("mse", "rmse") if metrics[0].reads == "number" else ("error", "accuracy", "balanced_accuracy")):
        return bound(name)
    raise InputError(f"This result has no {name}, only {format_list(own, 20)}; name it in `metrics`.")


def get_score_form(metric: Metric) -> str | None:
    """The scores that it needs: "probability", "decision", "any" or none."""
    if metric.reads == "rank":
        return "decision" if isinstance(metric, pointwise.MeanLoss) else "any"
    return "probability" if metric.reads == "probability" else None


def uses_positive(metrics: Sequence[Metric]) -> bool:
    return any(m.name in _OF_ONE_CLASS or (m.reads == "rank" and m.classes == 2) for m in metrics)


def baseline(metric: Metric, truths: MetricInput) -> np.ndarray:
    """In each set, the loss of one answer for all the rows: their mean, their classes' shares, or the best class.

    Recall and specificity would be perfect with the best class, so they get the commonest.
    """
    if metric.reads == "number":
        guesses = [np.average(truths.truth, weights=truths.weights)]
    else:
        truths = _by_class(truths, classes := max(metric.classes, 2))
        shares = np.bincount(truths.truth, truths.weights, classes)
        guesses = [shares.argmax()] if metric.reads == "class" else [Scores(shares[None] / shares.sum(), "probability")]
        if metric.reads == "class" and metric.key not in ("error", "recall", "specificity"):
            guesses += [metric.positive, *np.argsort(-shares)[1:20]]

    def of(guess: Any, cases: MetricInput) -> np.ndarray:
        answer = (
            metric.response(np.array([guess]), None)
            if not metric.reads_scores
            else metric.response(truths.truth, guess)
        )
        return metric.measure(cases._replace(response=answer.repeat(len(cases.truth), axis=0))).value

    if len(guesses) > 1:
        overall = MetricInput(np.flatnonzero(shares), shares, shares[shares > 0])
        guesses = [
            min((g for g in guesses if g < metric.classes), key=lambda g: np.nan_to_num(of(g, overall)[0], nan=np.inf))
        ]
    return of(guesses[0], truths)


def _by_class(truths: MetricInput, classes: int) -> MetricInput:
    """With one case for each class in each set, unless that would be more."""
    if truths.set_count * classes > len(truths.truth):
        return truths
    weights = np.bincount(
        truths.truth if truths.sets is None else truths.truth + truths.sets * classes, truths.weights
    ).astype(float)
    sets, truth = np.divmod(cells := weights.nonzero()[0], classes)
    return MetricInput(
        truth, truth, own := weights[cells], None if truths.sets is None else sets, truths.set_count, None, own
    )
