"""Lowers a layout's formulas into a complete GEMM kernel."""
