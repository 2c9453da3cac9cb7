"""The ops, in a file for each family: function, shape rule, lowering and gradient together.

The folders group the families. The files beside them are what all families share.
"""
