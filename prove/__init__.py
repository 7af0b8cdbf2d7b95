"""Obligations on layouts and emitted kernels, and the procedures that decide them."""
