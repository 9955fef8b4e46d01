"""The built-in suites. Each folder declares its suite in `__init__.py`, and computes it in `metrics.py`."""
