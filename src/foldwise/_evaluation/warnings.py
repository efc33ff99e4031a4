"""What an evaluation says of its plan and its result."""

from collections.abc import Iterator

import numpy as np

from .._data.columns import to_string_form, to_string_forms
from .._data.diagnostics import DataDescription
from .._formatting import format_count, format_percent
from .._metrics.design import OUT_OF_BAG_FRACTION, Design
from .baseline import Baseline

_STANDARD_ERRORS = 3  # by which predictions must agree with the truth, to show that a model has learnt
_NO_AGREEMENT = 0.1  # as Cohen's kappa
_SELDOM = 0.25  # times the other classes' share; a model that names them less may still rank rows well


def rare_class_warnings(description: DataDescription, design: Design, stratified: bool) -> Iterator[str]:
    if (classes := description.classes) is None:
        return
    sizes = description.class_sizes
    rare = sizes < 3
    if not (design.is_leave_one_out or design.is_time_ordered):
        tested = (
            OUT_OF_BAG_FRACTION
            if design.is_bootstrap
            else design.test_size / design.unit_count or 1 / max(design.splits_per_repeat, 3)
        )
        # With no stratification, a class is absent whenever all its rows are tested together.
        rare |= sizes * (1 - tested) < 1 if stratified else design.outer_split_count * tested**sizes > 0.5
    if rare.any():
        names = [
            f"{name!r} ({format_count(int(size), 'row')})"
            for name, size in zip(to_string_forms(classes[rare]), sizes[rare], strict=True)
        ]
        shown = ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
        yield (
            f"Too rare to be learnt from every training set: class {shown}. "
            "Expect those rows to be wrong; collect more, or merge them into another class."
        )


def baseline_warnings(
    error: float,
    baseline: Baseline,
    classes: np.ndarray | None,
    confusion: np.ndarray | None,
    rows: float,
    unstratified: bool,
) -> Iterator[str]:
    """An error that is no better than the baseline shows that nothing was learnt only if the predictions agree."""
    excess, rounding = float(error - baseline.value), 1e-9 * abs(float(baseline.value))
    if excess < -rounding or not (excess > rounding or baseline.value):
        return
    finding = f"The error is {'worse' if excess > rounding else 'no better'} than the baseline of {baseline.text}"
    if confusion is None or classes is None:
        yield f"{finding}."
        return
    shares = confusion / confusion.sum()
    true, predicted = shares.sum(1), shares.sum(0)
    by_chance, commonest = true @ predicted, int(predicted.argmax())
    # The variance of the agreement under independence (Fleiss, Cohen and Everitt 1969).
    variance = (by_chance + by_chance**2 - (true * predicted) @ (true + predicted)) / rows
    if predicted[commonest] == 1:
        yield f"{finding}: the model always predicts {to_string_form(classes[commonest])}."
    elif np.trace(shares) - by_chance > _STANDARD_ERRORS * np.sqrt(max(variance, 0)):
        recall = np.mean(np.diagonal(shares)[true > 0] / true[true > 0])
        yield (
            f"{finding}, yet the model has learnt something: its mean recall is {format_percent(recall)}, against "
            f"{format_percent(1 / np.count_nonzero(true))} by guessing. Judge it by what each kind of error costs."
        )
    elif 1 - predicted[commonest] < _SELDOM * (1 - true[commonest]):
        yield f"{finding}: the model nearly always predicts {to_string_form(classes[commonest])}."
    elif np.trace(shares) - by_chance > _NO_AGREEMENT * (1 - by_chance):
        yield f"{finding}."
    else:
        why = " Holding rows out also makes their class rarer in training, which tips a weak model the wrong way."
        is_tipped = unstratified and excess > rounding
        yield f"{finding}: the model learns nothing that holds on new rows.{why if is_tipped else ''}"
