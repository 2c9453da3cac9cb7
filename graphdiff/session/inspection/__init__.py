"""The tools that look inside a run: `explain`, `profile` and `find_nan`."""
