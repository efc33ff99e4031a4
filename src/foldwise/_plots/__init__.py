"""Figures, drawn from numbers and rows of results. Matplotlib is imported only when a figure is drawn.

Every `plot_*` function draws on `ax`, or on a new figure if that is None, and returns the axes.
"""
