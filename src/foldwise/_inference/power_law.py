"""The usual shape of a learning curve: loss = floor + height / rows ^ power."""

import math
from typing import NamedTuple, Self

import numpy as np

_POWERS = np.geomspace(0.1, 2, 60)


class PowerLaw(NamedTuple):
    floor: float
    height: float
    power: float

    @classmethod
    def fitted(cls, rows: np.ndarray, losses: np.ndarray, widths: np.ndarray) -> Self | None:
        """By least squares, or None from under three sizes. The large ones count most, as it is used beyond them."""
        from scipy.optimize import nnls

        usable = np.isfinite(losses + widths) & (widths > 0)
        if np.count_nonzero(usable) < 3:
            return None
        rows, losses, weights = rows[usable], losses[usable], np.sqrt(rows[usable]) / widths[usable]
        fits = [nnls(np.column_stack([weights, weights / rows**power]), weights * losses) for power in _POWERS]
        best = int(np.argmin([residual for _, residual in fits]))
        floor, height = fits[best][0].tolist()
        return cls(floor, height, float(_POWERS[best]))

    def loss_at(self, rows: float) -> float:
        return self.floor + self.height / rows**self.power

    def rows_for(self, loss: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.power(self.height / (loss - self.floor), 1 / self.power)) if loss > self.floor else math.inf
