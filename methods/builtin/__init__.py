"""The methods that run in scsweep's own environment."""
