"""Random seeds, parallel execution, progress bars, checkpoints and atomic file writes."""
