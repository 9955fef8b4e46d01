"""The held_out suite."""
