"""Datasets in public archives."""
