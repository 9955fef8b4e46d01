"""Compiled loops for training on a CPU, each with its gradient."""
