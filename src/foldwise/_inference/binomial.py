"""The nine intervals for k errors in n rows.

Each takes k, n and the chance `tail` of a miss on one side. Those from the normal approximation follow Newcombe 1998
(Statistics in Medicine 17:857), and those from the binomial itself Brown, Cai and DasGupta 2001 (Statistical Science
16:101). The incomplete beta function gives P(X >= k) = I_p(k, n - k + 1) for any n, and for fractional counts too.
"""

from collections.abc import Callable

import numpy as np

from .bounds import Bounds, Values, allowing_for_few_groups, normal_quantile, to_alpha
from .roots import solve

_LARGEST_EXPONENT = 700.0
_BLOCK = 16384


def binomial_standard_error(rate: Values, n: Values) -> Values:
    return np.sqrt(rate * (1 - rate) / n)


def wald(k: Values, n: Values, tail: float) -> tuple[Values, Values]:
    """e +- z sqrt(e (1 - e) / n)."""
    rate = k / n
    half = normal_quantile(tail) * binomial_standard_error(rate, n)
    return rate - half, rate + half


def wald_corrected(k: Values, n: Values, tail: float) -> tuple[Values, Values]:
    """Wald's interval, wider by half a row on each side."""
    low, high = wald(k, n, tail)
    return low - 0.5 / n, high + 0.5 / n


def agresti_coull(k: Values, n: Values, tail: float) -> tuple[Values, Values]:
    """Wald's interval after adding z^2 rows, half of them wrong."""
    added = normal_quantile(tail) ** 2
    return wald(k + added / 2, n + added, tail)


def wilson(k: Values, n: Values, tail: float, out: Values = (None, None)) -> tuple[Values, Values]:
    """The p with |e - p| <= z sqrt(p (1 - p) / n), written to the two arrays of `out` if it is given.

    The bounds are (k + z^2/2 +- z sqrt(k (n - k) / n + z^2/4)) / (n + z^2). The steps work in place, and
    are so ordered that no errors give exactly 0 and n errors exactly 1: whole counts need no clipping.
    """
    z = normal_quantile(tail)
    centre, n = np.array(k, float)[()], np.asarray(n, float)[()]
    total = n - centre
    half = centre * total
    half /= n
    half += z * z / 4
    half **= 0.5
    half *= z
    centre += z * z / 2
    total += z * z / 2
    total += centre
    low, high = np.subtract(centre, half, out=out[0]), np.add(centre, half, out=out[1])
    low /= total
    high /= total
    return low, high


def wilson_corrected(k: Values, n: Values, tail: float) -> tuple[Values, Values]:
    """Wilson's lower bound at half an error fewer, and his upper bound at half an error more."""
    return wilson(np.maximum(k - 0.5, 0), n, tail)[0], wilson(np.minimum(k + 0.5, n), n, tail)[1]


def clopper_pearson(k: Values, n: Values, tail: float) -> tuple[Values, Values]:
    """The p at which P(X >= k), and at which P(X <= k), equals `tail`."""
    low, high = beta_quantile(k, n - k + 1, tail, upper=False), beta_quantile(k + 1, n - k, tail, upper=True)
    return np.where(k == 0, 0.0, low), np.where(k == n, 1.0, high)


def jeffreys(k: Values, n: Values, tail: float) -> tuple[Values, Values]:
    """Quantiles of the posterior Beta(k + 1/2, n - k + 1/2)."""
    a, b = k + 0.5, n - k + 0.5
    return beta_quantile(a, b, tail, upper=False), beta_quantile(a, b, tail, upper=True)


def mid_p(k: Values, n: Values, tail: float) -> tuple[Values, Values]:
    """As Clopper-Pearson, counting only half of P(X = k): the mean of the tails that hold and omit k."""
    fewer = np.minimum(k, n - k)

    def bound(upper: bool) -> np.ndarray:
        def excess(log_p: np.ndarray, k: np.ndarray, n: np.ndarray) -> np.ndarray:
            p = np.exp(log_p)
            return np.log((_beta_tail(k, n - k + 1, p, upper) + _beta_tail(k + 1, n - k, p, upper)) / (2 * tail))

        ends = (beta_quantile(a, n + 1 - a, tail, upper) for a in (fewer, fewer + 1))
        start, stop = (np.maximum(np.log(end), -_LARGEST_EXPONENT) for end in ends)
        return np.exp(solve(excess, start, stop, fewer, n))

    return _mirrored_if_over_half(
        k, n, bound(upper=False), bound(upper=True), high_at_none=-np.expm1(np.log(2 * tail) / n)
    )


def likelihood(k: Values, n: Values, tail: float) -> tuple[Values, Values]:
    """The p whose deviance is at most z^2.

    With d = logit p - logit e, half the deviance is n log(1 + e (exp d - 1)) - k d. Its root is nearly
    straight in d, and its two asymptotes bracket the bounds.
    """
    z, fewer = normal_quantile(tail), np.minimum(k, n - k)
    rate = fewer / n

    def excess(shift: np.ndarray, k: np.ndarray, n: np.ndarray) -> np.ndarray:
        return np.sqrt(2 * np.maximum(n * np.log1p(k / n * np.expm1(shift)) - k * shift, 0)) - z

    def bound(asymptote: Values) -> np.ndarray:
        shift = solve(excess, 0.0, np.clip(asymptote, -_LARGEST_EXPONENT, _LARGEST_EXPONENT), fewer, n)
        return rate / (rate + (1 - rate) * np.exp(-shift))

    low = bound((n * np.log1p(-rate) - z * z / 2) / fewer)
    high = bound((z * z / 2 - n * np.log(rate)) / (n - fewer))
    return _mirrored_if_over_half(k, n, low, high, high_at_none=-np.expm1(-z * z / (2 * n)))


def _mirrored_if_over_half(
    k: Values, n: Values, low: Values, high: Values, high_at_none: Values
) -> tuple[Values, Values]:
    """Bounds for k from those for min(k, n - k), which is solved because rates near 1 lose their digits."""
    none = (k == 0) | (k == n)
    low, high = np.where(none, 0.0, low), np.where(none, high_at_none, high)
    mirrored = k > n - k
    return np.where(mirrored, 1 - high, low), np.where(mirrored, 1 - low, high)


def _beta_tail(a: Values, b: Values, p: Values, upper: bool) -> Values:
    from scipy.special import betainc, betaincc

    if not upper:
        return betainc(a, b, p)
    # The complement is several times slower, so it serves only where subtraction would lose digits.
    area = np.asarray(1 - betainc(a, b, p))
    tiny = area < 1e-4
    area[tiny] = betaincc(*(values[tiny] for values in np.broadcast_arrays(a, b, p)))
    return area


def beta_quantile(a: Values, b: Values, tail: float, upper: bool) -> np.ndarray:
    """The p with `tail` of Beta(a, b) beyond it.

    SciPy's inverse can be far out (in 1.17, at a = 1000 and b above 1e8) where its forward function is
    right, so each answer is checked, and the wrong ones are solved for.
    """
    from scipy.special import betainccinv, betaincinv, ndtri

    def excess(log_p: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return ndtri(_beta_tail(a, b, np.exp(log_p), upper)) - ndtri(tail)

    p = np.asarray((betainccinv if upper else betaincinv)(a, b, tail))
    wrong = ~(np.abs(_beta_tail(a, b, p, upper) / tail - 1) < 1e-8) & (a > 0) & (b > 0)
    if wrong.any():
        shapes = (np.broadcast_to(shape, p.shape)[wrong] for shape in (a, b))
        p[wrong] = np.exp(solve(excess, -_LARGEST_EXPONENT, 0.0, *shapes))
    return p


COUNT_METHODS: dict[str, Callable[[Values, Values, float], tuple[Values, Values]]] = {
    "wald": wald,
    "wald-cc": wald_corrected,
    "wilson": wilson,
    "wilson-cc": wilson_corrected,
    "clopper-pearson": clopper_pearson,
    "mid-p": mid_p,
    "likelihood": likelihood,
    "agresti-coull": agresti_coull,
    "jeffreys": jeffreys,
}
WALD_METHODS = ("wald", "wald-cc")


def count_bounds(k: Values, n: Values, tail: float, method: str) -> tuple[Values, Values]:
    """Bounds that each miss with chance `tail`. They lie in [0, 1] and hold k / n; k may be fractional."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        k, n = np.float64(k), np.float64(n)
        low, high = COUNT_METHODS[method](k, n, tail)
        rate = k / n
    return np.minimum(np.maximum(low, 0.0), rate), np.maximum(np.minimum(high, 1.0), rate)


def count_bounds_in_bulk(k: np.ndarray, n: np.ndarray, tail: float, method: str) -> np.ndarray:
    """`count_bounds` for whole counts of one shape, in blocks whose temporaries stay in the cache."""
    bounds = np.empty((2, k.size))
    flat_k, flat_n = k.reshape(-1), n.reshape(-1)
    for start in range(0, k.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        if method == "wilson":
            wilson(flat_k[block], flat_n[block], tail, out=bounds[:, block])
        else:
            bounds[:, block] = count_bounds(flat_k[block], flat_n[block], tail, method)
    return bounds.reshape(2, *k.shape)


def wald_warnings(rate: Values, n: Values) -> tuple[str, ...]:
    """The textbook's condition for the normal approximation, where it fails."""
    spread = np.asarray(n * rate * (1 - rate))
    # Rounding must not fail a case on the boundary, such as 6 errors in 36.
    failing = np.count_nonzero(spread < 5 - 1e-9)
    if not failing:
        return ()
    found = f"it is less for {failing:,} of {spread.size:,} intervals" if spread.ndim else f"it is {spread:.3g}"
    return (f"The Wald interval needs n e (1-e) >= 5, and {found}; use wilson.",)


def rate_bounds(rate: Values, rows: Values, level: float, method: str = "wilson", groups: Values = 0) -> Bounds:
    """A count interval around `rate`, from `rows` effective rows. With groups, Wilson's and Wald's put t for z."""
    n = allowing_for_few_groups(rows, level, groups)
    low, high = count_bounds(rate * n, n, to_alpha(level) / 2, method)
    return Bounds(rate, binomial_standard_error(rate, rows), np.minimum(low, rate), np.maximum(high, rate))
