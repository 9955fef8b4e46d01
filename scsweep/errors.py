class UsageError(ValueError):
    """Something that the user must correct. The message names the item, the cause and the fix."""


class StorageError(OSError):
    """The output cannot be written to, as when its disk is full."""
