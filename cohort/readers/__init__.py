"""Finding count matrices among files, and reading each format."""
