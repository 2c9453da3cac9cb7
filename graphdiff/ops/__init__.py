"""The ops, in a file for each family: function, shape rule, lowering and gradient together."""
