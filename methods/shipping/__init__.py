"""Fingerprinting a method's code, and sending it to workers."""
