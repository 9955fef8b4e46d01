"""The geometry suite."""
