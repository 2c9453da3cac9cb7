"""Arrays as the histograms and pictures that a summary holds."""

import struct
import sys
import zlib
from functools import cache
from typing import Any

import numpy as np

_PNG_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}


@cache
def _bucket_limits() -> np.ndarray:
    """TensorFlow's: from 1e-12 to 1e20 in steps of a tenth, on both sides of zero."""
    positive = np.cumprod([1e-12, *[1.1] * 800])
    positive = np.append(positive[positive < 1e20], sys.float_info.max)
    return np.concatenate([-positive[::-1], [0], positive])


def histogram_fields(values: np.ndarray) -> dict[str, Any]:
    """Those of a `HistogramProto`. Each run of empty buckets becomes one."""
    values, limits = values.astype(np.float64).ravel(), _bucket_limits()
    if not np.isfinite(values).all():
        raise ValueError(f"its values include {'NaN' if np.isnan(values).any() else 'infinity'}")
    counts = np.bincount(np.searchsorted(limits[:-1], values, "right"), minlength=len(limits))
    kept = (counts > 0) | np.append(counts[1:] > 0, True)
    return {
        "min": values.min(initial=limits[-1]),
        "max": values.max(initial=limits[0]),
        "num": values.size,
        "sum": values.sum(),
        "sum_squares": np.square(values).sum(),
        "bucket_limit": limits[kept].tolist(),
        "bucket": counts[kept].tolist(),
    }


def image_fields(image: np.ndarray) -> dict[str, Any]:
    """Those of a `Summary.Image`, for an array `[height, width, channels]`."""
    height, width, channels = image.shape
    rows = np.pad(_as_pixels(image).reshape(height, width * channels), [(0, 0), (1, 0)])  # Each starts with filter 0.
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, _PNG_COLOUR_TYPES[channels], 0, 0, 0)
    chunks = (header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND")
    png = b"\x89PNG\r\n\x1a\n" + b"".join((len(x) - 4).to_bytes(4) + x + zlib.crc32(x).to_bytes(4) for x in chunks)
    return {"height": height, "width": width, "colorspace": channels, "encoded_image_string": png}


def _as_pixels(image: np.ndarray) -> np.ndarray:
    """Floats fill the range, with zero at mid-grey if any is negative. A pixel that is not finite is red."""
    if image.dtype == np.uint8:
        return image
    finite = np.isfinite(image).all(-1, keepdims=True)
    values = np.where(finite, image, 0).astype(np.float64)
    span, offset = (127, 128) if values.min() < 0 else (255, 0)
    largest = np.abs(values).max()
    scaled = values / largest * span if largest >= 1e-6 else 0 * values
    return np.where(finite, scaled + offset, [255, 0, 0, 255][: image.shape[-1]]).astype(np.uint8)
