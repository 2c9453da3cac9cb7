"""Arithmetic, elementary and special functions, logic, reductions and Fourier transforms."""
