"""Instructions that compute within one thread: integers, bits, floats, comparisons and conversions."""
