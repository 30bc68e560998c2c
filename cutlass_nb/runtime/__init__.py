"""Launches a compiled kernel (a `compiler.build.Build`) on a GPU or in the emulator. `kernel.Kernel` is the way in."""
