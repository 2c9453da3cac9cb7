"""Resizing images, and cutting them into patches and blocks."""
