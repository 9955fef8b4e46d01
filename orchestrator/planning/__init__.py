"""The grid of runs, and the tasks that it still needs."""
