"""Resizing images and cutting them into patches: `tf.image`."""

from graphdiff.ops.image.patches import extract_image_patches, extract_patches
from graphdiff.ops.image.resizing import (
    ResizeMethod,
    resize_area,
    resize_bicubic,
    resize_bilinear,
    resize_images,
    resize_nearest_neighbor,
)
from graphdiff.ops.image.resizing import resize_images as resize
