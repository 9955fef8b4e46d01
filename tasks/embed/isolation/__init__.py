"""Running a function in a process of its own, which leaves nothing behind."""
