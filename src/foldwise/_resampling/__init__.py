"""Splitters, and the splits that they produce.

    Splitter -> Design (the shape) -> Splits (of particular rows) -> SplitBatch (row indices of some splits)

Splits are generated in rounds, such as one k-fold partition. A round depends only on a key and its index, so any thread
can generate it, and it need not be stored.
"""
