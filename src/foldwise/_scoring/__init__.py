"""Errors of predictions that were made elsewhere."""
