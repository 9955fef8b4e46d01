"""The stability suite."""
