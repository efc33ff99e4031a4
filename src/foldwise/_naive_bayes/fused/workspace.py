"""The arrays that one thread reuses for every split, and the kernel that fits a split's model in them."""

from typing import NamedTuple, Self

import numpy as np

from ..._metrics.design import Design
from ..._resampling.batch import get_stored_rows
from ..._resampling.probes import Probes, write_probe_rows
from ..._simd.jit import inline_kernel
from ..._simd.lanes import LANE_COUNT
from ..._simd.memory import copy, pad_to_lanes
from ..kernels import fit_split
from ..kinds.base import Tile
from ..spec import FullFit, ModelSpec, PerKind, SplitFit
from .fold_sums import FoldSums, copy_next_fold_sums
from .split_lanes import SplitLanes


class SplitWorkspace(NamedTuple):
    fit: SplitFit  # the current split's model
    tile: Tile
    probes: Probes  # selects the training rows that a split also predicts, to measure the model's instability
    row_mask: np.ndarray  # bool (row_count,), for `write_probe_rows`
    scored_rows: np.ndarray  # uint32 (2 row_count + 1,): a split's test rows, and then its probe rows
    unscreened_rows: np.ndarray  # uint32 (row_count,): those whose prediction may differ from the full model's
    categorical_changes: np.ndarray  # float64 (padded_class_count,), for `compute_change_norm`
    is_screened: bool
    needs_complete_model: bool  # whether `fit` must be able to score any row, and not only `scored_rows`
    # Optional optimizations. Numba does not compile the code of one that is None.
    lanes: SplitLanes | None
    fold_sums: FoldSums | None

    @classmethod
    def allocate(
        cls,
        spec: ModelSpec,
        blocks: PerKind,
        design: Design,
        row_count: int,
        *,
        is_screened: bool,
        needs_complete_model: bool = False,
        allow_lanes: bool = False,
    ) -> Self:
        return cls(
            fit=spec.allocate_split_fit(blocks, row_count),
            tile=Tile.allocate(spec.class_count),
            probes=Probes.from_design(design, row_count),
            row_mask=np.zeros(row_count, np.bool_),
            scored_rows=np.empty(2 * row_count + 1, np.uint32),
            unscreened_rows=np.empty(row_count, np.uint32),
            categorical_changes=np.zeros(pad_to_lanes(spec.class_count)),
            is_screened=is_screened,
            needs_complete_model=needs_complete_model,
            lanes=SplitLanes.allocate_if_faster(design, spec, row_count) if allow_lanes else None,
            fold_sums=FoldSums.allocate_if_faster(design, spec, row_count),
        )

    @property
    def variant(self) -> tuple[bool, bool]:
        """What determines this tuple's numba type, for `ModelSpec.call_kernel`."""
        return self.lanes is None, self.fold_sums is None

    @property
    def rounds_per_batch(self) -> int:
        """The number of rounds to draw at once. With lanes, it is enough to fill them for any round size."""
        return 1 if self.lanes is None else LANE_COUNT


@inline_kernel
def fit_next_split(
    full: FullFit, batch_rows: np.ndarray, splits: np.ndarray, workspace: SplitWorkspace
) -> tuple[np.ndarray, bool]:
    """Set `workspace.fit` to the model of `splits[0]`. Call `release_split` after using it.

    `splits` holds the remaining records of a `SplitBatch`, with offsets into `batch_rows`. Return the rows to score,
    which are the test rows followed by the probe rows, and whether the model can also score any other row.
    """
    split = splits[0]
    gaussian_sums = workspace.fit.statistics.per_kind.gaussian
    is_presubtracted = copy_next_fold_sums(full, batch_rows, splits, workspace.fold_sums, gaussian_sums)
    stored_rows, is_held_out = get_stored_rows(batch_rows, split)
    scored_rows = batch_rows[split.test_start : split.test_stop]
    test_size = len(scored_rows)
    if split.split_index < workspace.probes.split_count and test_size:
        copy(scored_rows, workspace.scored_rows)
        probe_rows = workspace.scored_rows[test_size:]
        probe_count = write_probe_rows(
            workspace.probes, stored_rows, is_held_out, split.split_index, workspace.row_mask, probe_rows
        )
        scored_rows = workspace.scored_rows[: test_size + probe_count]
    is_complete = fit_split(
        full, stored_rows, is_held_out, is_presubtracted, scored_rows, workspace.needs_complete_model, workspace.fit
    )
    return scored_rows, is_complete
