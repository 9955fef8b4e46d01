"""The static site of a sweep."""
