"""Running tasks on an executor, with retries."""
