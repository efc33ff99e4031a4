"""One module for each kind of column, with its `ColumnKind` class and its kernels. `base` defines the interface."""
