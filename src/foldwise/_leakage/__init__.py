"""Protect splits from leakage: duplicate rows share a fold, and time series use forward-chaining splits."""
