"""Graphs of neighbouring cells."""
