"""Paired tests and ranks."""
