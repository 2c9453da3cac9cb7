"""Fusion: a program becomes a graph of flat arrays, whose nodes are grouped into kernels."""
