"""The passes that turn a program into kernels."""
