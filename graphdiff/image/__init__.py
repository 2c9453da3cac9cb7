"""Resizing images and cutting them into patches: `tf.image`."""

from graphdiff.ops.patches import extract_image_patches, extract_patches
from graphdiff.ops.resizing import (
    ResizeMethod,
    resize_area,
    resize_bicubic,
    resize_bilinear,
    resize_images,
    resize_nearest_neighbor,
)
from graphdiff.ops.resizing import resize_images as resize
