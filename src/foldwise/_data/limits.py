"""Sizes past which input is refused. Each is far above real use, and a job at the limit takes a few gigabytes."""

MAX_CLASSES = 5_000
MAX_CATEGORIES = 2_000_000  # in one column
MAX_COLUMNS = 100_000  # in a file, a frame or a dense array
MAX_SPARSE_COLUMNS = 2**24
MAX_SEGMENTS = 1_000_000
MAX_MODEL_SIZE = 50_000_000  # classes x (columns + levels), the size of a model
MAX_DENSIFIED_SIZE = 50_000_000  # of a sparse matrix, at one time
MAX_SPLITS = 50_000_000  # in one evaluation
MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES = 10_000_000, 100_000_000  # in one sample of a study
MAX_TRIALS, MAX_INTERVALS = 10_000_000, 50_000_000  # for one row of a study, and for all of them
MAX_MAGNITUDE = 1e140  # in a training cell; sums of squares stay finite

# Folds are drawn within blocks of this many rows, so that a streamed table gets the splits it would in memory.
BLOCK_ROWS = 2**14
