"""The figures and the atlas."""
