"""Many bracketed roots at once.

SciPy's `find_root` does the same job, but took 2.5 to 5 times as long on these intervals, and 0.15 s to import.
"""

from collections.abc import Callable

import numpy as np

from .bounds import Values

_TOLERANCE = 1e-12
_MOST_STEPS = 200


def solve(function: Callable[..., np.ndarray], start: Values, stop: Values, *arguments: Values) -> np.ndarray:
    """The x between `start` and `stop` where `function(x, *arguments)` is 0, for each broadcast element.

    False position with the Anderson-Björck correction (BIT 13:253, 1973), which needs about six steps on a
    nearly straight function of order 1. It bisects next to an infinite value, and drops elements as they
    converge. Where the ends have the same sign, the answer is the end whose value is nearer 0.
    """
    arrays = np.broadcast_arrays(start, stop, *arguments)
    old, new, *rest = (np.ravel(array).astype(float) for array in arrays)
    with np.errstate(all="ignore"):
        at_old, at_new = function(old, *rest), function(new, *rest)
        roots = np.where(np.abs(at_old) < np.abs(at_new), old, new)
        places, unsolved = np.arange(roots.size), at_old * at_new < 0
        for _ in range(_MOST_STEPS):
            if not unsolved.all():
                places, old, new, at_old, at_new, *rest = (
                    array[unsolved] for array in (places, old, new, at_old, at_new, *rest)
                )
            if not places.size:
                break
            x = new - at_new * (new - old) / (at_new - at_old)
            x = np.where((x - old) * (x - new) < 0, x, (old + new) / 2)
            at_x = function(x, *rest)
            roots[places] = x
            crossed, shrink = at_x * at_new < 0, 1 - at_x / at_new
            at_old = np.where(crossed, at_new, at_old * np.where(shrink > 0, shrink, 0.5))
            old, new, at_new = np.where(crossed, new, old), x, at_x
            unsolved = (np.abs(at_x) > _TOLERANCE) & (np.abs(new - old) > 1e-15 * np.abs(new))
    return roots.reshape(arrays[0].shape)
