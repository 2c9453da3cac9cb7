import numpy as np

import graphdiff as tf
from graphdiff.graph import apply_op
from tests.support.derivatives import Case, uniform, uniform_complex

X, Z, IMAGES = uniform((2, 3, 4), -0.3, 0.3), uniform_complex((2, 3, 4), -0.3, 0.3), uniform((2, 3, 4, 2))
LAST_AXES = {"": [-1], "2d": [-2, -1], "3d": [-3, -2, -1]}
LENGTHS = {"": [7], "2d": [4, 2], "3d": [2, 2, 5]}


def transforms(family, x, lengths=None):
    """Each of the three ranks, at `lengths` if the family takes them."""
    extra = {suffix: [lengths[suffix]] if lengths else [] for suffix in LAST_AXES}
    return Case(
        family,
        lambda x: [getattr(tf.signal, family + suffix)(x, *extra[suffix]) for suffix in LAST_AXES],
        x,
        expect=lambda x: [getattr(np.fft, f"{family}n")(x, *extra[s], axes=axes) for s, axes in LAST_AXES.items()],
        unknown_batch=True,
    )


def resized(op_type, images, size):
    """The functions in tf.image work in float32, which is too coarse for differences."""
    return apply_op(op_type, [images, size], align_corners=False, half_pixel_centers=op_type == "ResizeBicubic")


CASES = [
    transforms("fft", Z),
    transforms("ifft", Z),
    transforms("rfft", X, LENGTHS),
    transforms("irfft", Z, LENGTHS),
    *(
        Case(f"resize_{method}", lambda x, method=method: resized(f"Resize{method}", x, [5, 3]), IMAGES)
        for method in ["Bilinear", "NearestNeighbor", "Bicubic", "Area"]
    ),
    Case(
        "patches",
        lambda x: tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
        IMAGES,
        expect=lambda x: np.concatenate(
            [np.pad(x, [(0, 0), (0, 1), (1, 1), (0, 0)])[:, i::2, j : j + 4] for i in (0, 1) for j in (0, 2)], -1
        ),
        unknown_batch=True,
    ),
]
