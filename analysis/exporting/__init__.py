"""Embeddings on their way back to the cells that they are of: into an AnnData, or a new file."""
