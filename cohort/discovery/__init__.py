"""Finding the files of a dataset, and what their names alone settle about them."""
