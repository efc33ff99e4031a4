"""Confidence intervals and tests, from counts and from tallies."""
