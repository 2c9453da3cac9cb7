"""Ops that do more than compute: they fail a run, print, or call Python."""
