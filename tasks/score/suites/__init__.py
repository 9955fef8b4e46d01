"""The metrics, in suites."""
