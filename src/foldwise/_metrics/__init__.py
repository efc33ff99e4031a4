"""From predictions to a tally: the metrics, and the one accumulator that sums them."""
