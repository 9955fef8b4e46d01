"""A sweep's files: shards, their keys, and the manifest."""
