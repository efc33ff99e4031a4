"""The p-value of Friedman's test, from shuffling each data set's own ranks among the models, ties and all."""

from itertools import permutations

import numpy as np

_MOST_MODELS_FOR_EXACT, _MOST_EXACT_STEPS = 7, 300_000
_SHUFFLED_CELLS, _LEAST_SHUFFLES, _MOST_SHUFFLES = 4_000_000, 4_000, 100_000
_MANY_SETS = 200


def friedman_p_value(ranks: np.ndarray) -> float:
    """`ranks` has a row for each data set. The statistic is the sum of the models' squared, centred rank sums.

    The p-value is exact where the rank sums can be listed, and otherwise from seeded shuffles. With many data sets
    it is from the chi-square distribution, corrected for ties.
    """
    models = ranks.shape[1]
    centred = (2 * ranks - (models + 1)).astype(np.int64)  # mid-ranks are halves
    centred = centred[centred.any(1)]  # a data set on which all tie says nothing
    if not (observed := int((centred.sum(0) ** 2).sum())):
        return 1.0
    if len(centred) >= _MANY_SETS:
        from scipy.special import chdtrc

        return float(chdtrc(models - 1, (models - 1) * observed / (centred**2).sum()))
    # Sorted, so that the order of the models and of the data sets cannot change the answer.
    centred = np.array(sorted(np.sort(centred).tolist()))
    exact = _exact(centred, observed)
    return _shuffled(centred, observed) if exact is None else exact


def _exact(centred: np.ndarray, observed: int) -> float | None:
    """The chance of each set of rank sums, a data set at a time. None if there are too many."""
    if centred.shape[1] > _MOST_MODELS_FOR_EXACT:
        return None
    sums, chances, steps = centred[:1], np.ones(1), 0
    for row in centred[1:].tolist():
        orders = np.array(sorted(set(permutations(row))))
        if (steps := steps + len(sums) * len(orders)) > _MOST_EXACT_STEPS:
            return None
        reached = np.sort((sums[:, None] + orders).reshape(-1, len(row)))
        # They sum to 0, so the last says nothing more, and the rest fit one whole number.
        keys = np.ravel_multi_index((reached[:, :-1] - reached.min()).T, [np.ptp(reached) + 1] * (len(row) - 1))
        _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
        sums, chances = reached[firsts], np.bincount(codes, np.repeat(chances, len(orders))) / len(orders)
    return min(1.0, float(chances[(sums**2).sum(1) >= observed].sum()))


def _shuffled(centred: np.ndarray, observed: int) -> float:
    count = int(np.clip(_SHUFFLED_CELLS // centred.size, _LEAST_SHUFFLES, _MOST_SHUFFLES))
    rng, sums = np.random.default_rng(list(b"Friedman")), np.zeros((count, centred.shape[1]), np.int64)
    for row in centred:
        sums += rng.permuted(np.broadcast_to(row, sums.shape), axis=1)
    return (1 + int(np.count_nonzero((sums**2).sum(1) >= observed))) / (1 + count)
