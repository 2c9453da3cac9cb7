"""Products, parts and decompositions of matrices."""
