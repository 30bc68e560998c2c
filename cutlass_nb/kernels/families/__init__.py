"""The kernel families. Each module configures the CUDA source of the same name, and `choice` finds it here."""
