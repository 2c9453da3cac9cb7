"""Ops are built for one example, as the body of a loop, and are then restated for the whole batch."""
