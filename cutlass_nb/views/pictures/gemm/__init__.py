"""Pictures of the parts of a GEMM that the course builds: its operands, threadblocks, inner product and epilogue."""
