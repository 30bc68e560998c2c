"""The kernel families. Each module configures the CUDA source of the same name; `choice.families` finds them all."""
