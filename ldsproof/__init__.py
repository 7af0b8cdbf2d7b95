"""Write the LDS offset formulas of an AMD GEMM kernel once, prove them, and emit the kernel."""

__version__ = "0.1.0"
