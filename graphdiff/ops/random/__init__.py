"""Random tensors and random orders."""
