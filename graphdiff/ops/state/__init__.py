"""Placeholders and variables: the values that come from outside a run."""
