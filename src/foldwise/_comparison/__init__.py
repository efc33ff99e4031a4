"""Compare models on one data set (`compare`) or on several (`benchmark`, `rank`)."""
