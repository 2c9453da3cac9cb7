"""Graphs in TensorFlow's own format: writing, reading and freezing."""
