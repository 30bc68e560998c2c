"""Observers that count what a launch would cost on a GPU, one file for each count. `results.COUNTS` lists them."""
