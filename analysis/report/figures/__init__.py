"""Figures fit for a manuscript."""
