"""Metrics of the order in which scores put the rows. With several classes, each is the mean of one against the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .base import Metric, MetricInput, MetricOutput


@dataclass(frozen=True)
class RankingMetric(Metric):
    of_one_class: Callable[[MetricInput], MetricOutput]  # where the truth is whether each row is of that class

    @np.errstate(divide="ignore", invalid="ignore")
    def measure(self, cases: MetricInput) -> MetricOutput:
        columns = cases.response.shape[1]
        if columns == 1:
            return self.of_one_class(cases._replace(truth=cases.truth == self.positive, response=cases.response[:, 0]))
        counted, value, worse, better = np.zeros((4, cases.set_count))
        influence = np.zeros(len(cases.truth))
        for column in range(columns):
            own = self.of_one_class(cases._replace(truth=cases.truth == column, response=cases.response[:, column]))
            defined = ~np.isnan(own.value)
            counted += defined
            value += np.where(defined, own.value, 0)
            influence += np.where(cases.each(defined), own.influence, 0)
            worse, better = np.fmax(worse, own.worse), np.fmax(better, own.better)
        return MetricOutput(value / counted, influence / cases.each(counted), worse / counted, better / counted)


def _misordered(cases: MetricInput) -> MetricOutput:
    """1 - AUC: the share of pairs, within a stratum, whose negative row has the higher score. A tie counts a half."""
    from .sweeps import misordered_weights

    strata = cases.sets if cases.strata is None else cases.strata
    (opposed, wrong), by_stratum = misordered_weights(cases.response, cases.truth, cases.weights, strata)
    set_of_stratum = np.zeros(by_stratum.shape[1], np.intp)
    if cases.sets is not None:
        set_of_stratum[strata] = cases.sets
    negatives, positives, misordered, pairs = (
        np.bincount(set_of_stratum, own, cases.set_count) for own in (*by_stratum, by_stratum[0] * by_stratum[1])
    )
    weight, value = negatives + positives, misordered / pairs
    opposed *= cases.each(value)
    wrong -= opposed
    wrong *= cases.each(weight / pairs)
    heft = cases.heft(2)
    reach = weight * (heft[:, 1] / positives + heft[:, 0] / negatives)  # of a row of each class
    return MetricOutput(value, wrong, (1 - value) * reach, value * reach)


@np.errstate(divide="ignore", invalid="ignore")
def plain_auc(scores: np.ndarray, is_positive: np.ndarray) -> tuple[float, float, float, float]:
    """`_misordered` for one set of rows of one weight, with the influences' sum of squares in their place."""
    from .sweeps import placement_sums

    sizes, sums, squares = placement_sums(scores, is_positive).T
    value, reach = sums[1] / sizes.prod(), np.sum(len(scores) / sizes)
    return (
        value,
        np.sum(squares - sums * sums / sizes) * (len(scores) / sizes.prod()) ** 2,
        (1 - value) * reach,
        value * reach,
    )


def _imprecision(cases: MetricInput) -> MetricOutput:
    """1 - average precision, which is the mean over positive rows of the precision at each one's score."""
    from .sweeps import precisions

    precision, gain, cost = precisions(cases.response, cases.truth, cases.weights, cases.sets)
    weight, positives = cases.total(), cases.total(cases.truth)
    mean, scale = cases.total(precision * cases.truth) / positives, weight / positives
    influence = np.where(cases.truth, cases.each(mean) - precision - gain, cost) * cases.each(scale)
    # A positive row may come at the bottom or the top. A negative one may come at the top too, the more so if the
    # model is weak.
    at_top = np.zeros(cases.set_count)
    np.maximum.at(at_top, np.zeros(len(cost), np.intp) if cases.sets is None else cases.sets, cost)
    of_negative, of_positive = cases.heft(2).T * scale
    worse = np.maximum(mean - 1 / scale, 0) * of_positive + (mean + 3 * (1 - mean) * at_top) * of_negative
    return MetricOutput(
        1 - mean, influence, worse, (1 - mean + cases.total(gain * cases.truth) / positives) * of_positive
    )


_ranking = partial(RankingMetric, reads="rank", best=1.0, scale=-1.0, added_rows=0.1)

ROC_AUC = _ranking(
    "roc_auc", "ROC AUC", of_one_class=_misordered, degree=2, needs="a test set with rows of two classes"
)
AVERAGE_PRECISION = _ranking(
    "average_precision", "Average precision", of_one_class=_imprecision, needs="a row of the positive class"
)
