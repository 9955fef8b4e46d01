"""Turning a dataset's samples into one h5ad file."""
