"""Convolutions and pools as loops over positions, on images whose channels come last."""

import numpy as np


def _windows(x, sizes, strides, padding, dilations):
    """Each window as `[batch, *places, *taps, channels]`, with NaN for padding."""
    count = len(sizes)
    strides, dilations = np.broadcast_to(strides, count), np.broadcast_to(dilations, count)
    spans = (np.array(sizes) - 1) * dilations + 1
    if padding == "SAME":
        needed = np.maximum((-(-np.array(x.shape[1:-1]) // strides) - 1) * strides + spans - x.shape[1:-1], 0)
        padding = [(n // 2, n - n // 2) for n in needed]
    elif padding == "VALID":
        padding = [(0, 0)] * count
    padded = np.pad(x, [(0, 0), *padding, (0, 0)], constant_values=np.nan)
    places = (padded.shape[1:-1] - spans) // strides + 1
    result = np.empty((len(x), *places, *sizes, x.shape[-1]))
    for place in np.ndindex(*places):
        window = map(slice, place * strides, place * strides + spans, dilations)
        result[:, *place] = padded[:, *window]
    return result


def convolve(x, w, strides=1, padding="VALID", dilations=1):
    windows = np.nan_to_num(_windows(x, w.shape[:-2], strides, padding, dilations))
    groups = x.shape[-1] // w.shape[-2]
    pairs = zip(np.split(windows, groups, -1), np.split(w, groups, -1), strict=True)
    return np.concatenate([np.tensordot(part, kernel, w.ndim - 1) for part, kernel in pairs], -1)


def depthwise(x, w, *settings):
    return convolve(x, w.reshape(*w.shape[:-2], 1, -1), *settings)


def pool(reduce, x, sizes, strides=1, padding="VALID", dilations=1):
    """`reduce` is `np.nanmean` or `np.nanmax`."""
    return reduce(_windows(x, sizes, strides, padding, dilations), tuple(range(-1 - len(sizes), -1)))


def dilate(x, w, strides, padding, dilations):
    return np.nanmax(_windows(x, w.shape[:2], strides, padding, dilations) + w, (3, 4))


def transposed(linear, shape, y):
    """The transpose of a linear function of arrays of `shape`, applied to `y`."""
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.reshape([np.sum(linear(unit) * y) for unit in units], shape)
