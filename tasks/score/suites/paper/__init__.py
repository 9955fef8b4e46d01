"""The paper suite."""
