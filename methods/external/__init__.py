"""Built-in methods that run in environments of their own: a folder each, with its declaration, script and pins."""
