"""Resizing images and cutting them into patches: `tf.image`."""

from graphdiff import _lazy, _surface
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

__all__ = _surface.exported(globals())
__getattr__, __dir__ = _lazy.lazy_names(
    globals(),
    {
        "compat.images": """crop_to_bounding_box flip_left_right flip_up_down per_image_standardization
            random_flip_left_right total_variation""",
    },
)
