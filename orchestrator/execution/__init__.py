"""What an executor is, and the code that it runs."""
