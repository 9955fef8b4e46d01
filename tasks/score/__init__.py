"""Stage 3: the metrics of one embedding."""
