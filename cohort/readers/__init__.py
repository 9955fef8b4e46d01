"""Reading each format."""
