"""Stage 2: one method on one prepared dataset."""
