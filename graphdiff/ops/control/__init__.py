"""Conditionals, loops, and the lists of tensors that loops fill."""
