"""Turns source code into a `Build`: PTX, a cubin, and the kernel's signature. `source.compile_kernel` is the way in."""
