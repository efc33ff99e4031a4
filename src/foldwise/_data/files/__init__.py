"""The formats of tables on disk. Each reader is slow to import, so it loads on first use."""
