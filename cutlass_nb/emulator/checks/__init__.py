"""Observers that find bugs in a running kernel, one file for each kind. `trials.CHECKS` lists them."""
