"""Times our kernels beside their peers, and keeps the results. Run it as `python -m cutlass_nb.bench`."""
