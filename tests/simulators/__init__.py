"""Ways to run the kernels as a GPU would, without one. Each module has a ``compile_kernel``."""
