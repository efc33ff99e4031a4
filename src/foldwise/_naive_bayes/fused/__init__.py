"""The fused loop: resampling naive Bayes without refitting it, with the same results as a fit for each split.

The model of all rows is fitted once. Compiled code then draws each split, subtracts its held-out rows from the full
statistics, predicts its test rows and counts the errors, with no Python between splits.

| Module | Job |
|---|---|
| `error_rate` | entry point: the loss statistics of the error rate, computed on threads |
| `predictions` | entry point: every split's predictions, for the other metrics |
| `trials` | entry point: whole trials of a coverage study or a permutation test |
| `counting` | the kernels that loop over splits and count errors |
| `workspace` | one thread's arrays, and the kernel that fits a split in them |
| `screening` | skips the rows whose prediction a split provably cannot change |
| `split_lanes` | for small tables: fits and scores several splits at once, one in each SIMD lane |
| `fold_sums` | for large tables: subtracts all the folds of a repeat in one sequential pass |
"""
