"""The labels suite."""
