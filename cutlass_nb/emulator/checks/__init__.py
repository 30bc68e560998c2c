"""Observers that find bugs in a running kernel, one file for each kind. Every subclass of `Check` here is run."""
