"""From files and frames to `Dataset`: the only place that reads numbers, matches labels and decides column kinds."""
