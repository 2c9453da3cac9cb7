"""Reverse-mode differentiation of graphs, and what is built on it."""
