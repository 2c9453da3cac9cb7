"""Convolutions and pools over many geometries, their ties and empty inputs, and what they refuse."""

import numpy as np
import pytest

import graphdiff as tf
from tests.support import sliding_windows as reference
from tests.support.derivatives import uniform


class Geometry:
    """Random extents, strides, dilations, padding and layout, and an input that fits them."""

    def __init__(self, seed, rank, channels):
        self.rng = rng = np.random.default_rng(seed)
        self.sizes, self.strides, self.dilations = (rng.integers(1, top, rank).tolist() for top in (4, 4, 3))
        margins = [rng.integers(0, size, 2).tolist() for size in self.sizes]
        self.padding = ["SAME", "VALID", margins][seed % 3]
        spans = (np.array(self.sizes) - 1) * self.dilations + 1
        self.x = rng.normal(size=(2, *spans + rng.integers(0, 4, rank), channels))
        self.channels_first = bool(rng.integers(2))
        self.format = ("NC{}" if self.channels_first else "N{}C").format("DHW"[-rank:])
        full = [[0, 0], [0, 0], *margins] if self.channels_first else [[0, 0], *margins, [0, 0]]
        self.full_padding = full if self.padding is margins else self.padding
        self.settings = self.strides, self.padding, self.dilations

    def laid_out(self, x):
        return np.moveaxis(x, -1, 1) if self.channels_first else x


def check_with_gradients(session, geometry, build, expect, *inputs):
    """Each input's gradient is checked by its product with a direction, against a difference of the reference."""
    feeds = {tf.placeholder(tf.float64, v.shape): v for v in (geometry.laid_out(inputs[0]), *inputs[1:])}
    y, expected = build(*feeds), geometry.laid_out(expect(*inputs))
    assert y.shape.as_list() == list(expected.shape)
    seed = geometry.rng.normal(size=expected.shape)
    value, grads = session.run([y, tf.gradients(y, list(feeds), seed)], feeds)
    np.testing.assert_allclose(value, expected, atol=1e-12)
    for index, grad in enumerate(grads):
        step = 1e-6 * geometry.rng.normal(size=inputs[index].shape)
        moved = geometry.laid_out(expect(*inputs[:index], inputs[index] + step, *inputs[index + 1 :]))
        slope = np.sum(grad * (step if index else geometry.laid_out(step)))
        np.testing.assert_allclose(slope, np.sum((moved - expected) * seed), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("seed", range(9))
def test_convolutions_of_any_geometry(session, seed):
    groups = 1 + seed % 2
    at = Geometry(seed, rank=1 + seed // 3 % 3, channels=3 * groups)
    check_with_gradients(
        session,
        at,
        lambda x, w: tf.nn.convolution(x, w, at.full_padding, at.strides, at.dilations, data_format=at.format),
        lambda x, w: reference.convolve(x, w, *at.settings),
        at.x,
        at.rng.normal(size=(*at.sizes, 3, 4)),
    )


@pytest.mark.parametrize("seed", range(3))
def test_depthwise_convolutions_of_any_geometry(session, seed):
    at = Geometry(seed, rank=2, channels=3)
    check_with_gradients(
        session,
        at,
        lambda x, w: tf.nn.depthwise_conv2d(x, w, at.strides, at.full_padding, at.dilations, data_format=at.format),
        lambda x, w: reference.depthwise(x, w, *at.settings),
        at.x,
        at.rng.normal(size=(*at.sizes, 3, 2)),
    )


@pytest.mark.parametrize("seed", range(9))
def test_pools_of_any_geometry(session, seed):
    at = Geometry(seed, rank=1 + seed // 3 % 3, channels=3)
    kind, reduce = [("AVG", np.nanmean), ("MAX", np.nanmax)][seed % 2]
    check_with_gradients(
        session,
        at,
        lambda x: tf.nn.pool(x, at.sizes, kind, at.full_padding, at.dilations, at.strides, data_format=at.format),
        lambda x: reference.pool(reduce, x, at.sizes, *at.settings),
        at.x,
    )


def test_the_first_of_tied_maxima_gets_the_gradient(session):
    x = tf.constant([[[2.0], [2.0], [1.0], [2.0], [2.0]]])
    (grad,) = tf.gradients(tf.nn.max_pool1d(x, 2, 1, "VALID"), x, np.float32([[[1], [10], [100], [1000]]]))
    assert session.run(grad).ravel().tolist() == [1, 10, 0, 1100, 0]


@pytest.mark.parametrize("shape", [(0, 4, 4, 2), (2, 0, 4, 2)])
def test_empty_images_give_empty_results_and_zero_gradients(session, shape):
    x, w = tf.placeholder(tf.float32, [None, None, 4, 2]), tf.ones([3, 3, 2, 2])
    h = tf.nn.depthwise_conv2d(tf.nn.conv2d(x, w, 1, "SAME"), w, 1, "SAME")
    y = tf.nn.lrn(tf.nn.avg_pool(tf.nn.max_pool(h, 2, 2, "SAME"), 2, 1, "SAME"))
    y_value, (for_x, for_w) = session.run([y, tf.gradients(y, [x, w])], {x: np.zeros(shape)})
    assert (y_value.shape, for_x.shape) == ((shape[0], shape[1] // 2, 2, 4), shape)
    np.testing.assert_array_equal(for_w, np.zeros((3, 3, 2, 2)))


def test_unpadded_windows_pass_over_an_empty_batch(session):
    x = tf.zeros([0, 4, 4, 2])
    ys = [pool(x, 2, 2, "VALID") for pool in (tf.nn.max_pool, tf.nn.avg_pool)]
    ys.append(tf.nn.dilation2d(x, tf.ones([3, 3, 2]), 1, 1, "VALID"))
    assert [y.shape for y in session.run(ys + tf.gradients(ys, x))] == [(0, 2, 2, 2)] * 3 + [(0, 4, 4, 2)]


def test_half_precision_sums_in_single(session):
    x = tf.placeholder(tf.float16, [1, 64, 64, 1])
    ys = tf.nn.conv2d(x, np.ones((64, 64, 1, 1)), 1, "VALID"), tf.nn.avg_pool(x, 64, 1, "VALID")
    assert [(y.dtype, y.item()) for y in session.run(ys, {x: np.ones((1, 64, 64, 1))})] == [("f2", 4096), ("f2", 1)]


def test_windows_may_be_dimensions_arrays_or_whole_floats():
    x = tf.placeholder(tf.float32, [None, 4, 6, 3])
    for ksize in [1, x.shape[1], 3, 1], np.array([4, 3]), [1, 8 / 2, 6 / 2, 1]:
        assert tf.nn.avg_pool(x, ksize, ksize, b"VALID").shape.as_list() == [None, 1, 2, 3]


def test_a_gradient_function_can_pass_a_convolutions_attrs_back(session):
    x, w = tf.ones([1, 4, 4, 1]), tf.constant(np.float32(uniform((2, 2, 1, 1))))
    y = tf.nn.conv2d(x, w, 2, "SAME")
    attrs = {key: y.op.get_attr(key) for key in ["strides", "padding", "use_cudnn_on_gpu", "data_format", "dilations"]}
    grad = tf.nn.conv2d_backprop_input(tf.shape(x), w, tf.ones_like(y), **attrs)
    np.testing.assert_allclose(session.run(grad)[0, :, :, 0], np.tile(uniform((2, 2, 1, 1)).squeeze(), (2, 2)), 1e-6)


def test_gradients_know_the_rank_of_an_input_that_has_none():
    x = tf.placeholder(tf.float32)
    ys = tf.nn.max_pool(x, 2, 2, "SAME"), tf.nn.avg_pool(x, 2, 2, "SAME"), tf.nn.lrn(x)
    assert [tf.gradients(y, x)[0].shape.ndims for y in ys] == [4, 4, 4]


def test_blocks_with_channels_first(session):
    x = uniform((2, 4, 6, 3))
    deep = tf.space_to_depth(x.transpose(0, 3, 1, 2), 2, data_format="NCHW")
    first, last, back = session.run([deep, tf.space_to_depth(x, 2), tf.depth_to_space(deep, 2, data_format="NCHW")])
    np.testing.assert_array_equal(first.transpose(0, 2, 3, 1), last)
    np.testing.assert_array_equal(back.transpose(0, 2, 3, 1), x)


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda x, w: tf.nn.conv2d(x, w[:, :, :2], 1, "SAME"), ValueError, "3 channels, but the filter takes 2"),
        (lambda x, w: tf.nn.conv2d(x, w, 1, "same"), ValueError, "padding must be"),
        (lambda x, w: tf.nn.conv2d(x, w, 1), TypeError, "padding must be"),
        (lambda x, w: tf.nn.conv2d(x, w, [2, 1, 1, 1], "SAME"), ValueError, "batch and channel axes"),
        (lambda x, w: tf.nn.conv2d(x, w, 1.5, "SAME"), TypeError, "strides must be an integer"),
        (lambda x, w: tf.nn.conv2d(x, w, 1, "VALID", dilations=2), ValueError, "spans 5 does not fit"),
        (lambda x, w: tf.nn.conv2d_transpose(x, w, [2, 9, 8, 3], 2), ValueError, r"give shape \[2, 5, 4, 3\]"),
        (lambda x, w: tf.nn.conv2d_transpose(x, w, [-1, -1, 8, 3], 2), ValueError, "negative extent"),
        (lambda x, w: tf.nn.avg_pool(tf.complex(x, x), 2, 2, "SAME"), TypeError, "AvgPool.*complex64"),
        (lambda x, w: tf.nn.max_pool(tf.complex(x, x), 2, 2, "SAME"), TypeError, "MaxPool.*complex64"),
        (lambda x, w: tf.nn.max_pool(x, 0, 1, "SAME"), ValueError, "ksize must be positive"),
        (lambda x, w: tf.image.resize_area(x, [2, 2], half_pixel_centers=True), TypeError, "half_pixel_centers"),
        (lambda x, w: tf.depth_to_space(x, 2), ValueError, "3, is not a multiple of 4"),
        (lambda x, w: tf.space_to_batch_nd(x, [3], [[0, 1]]), ValueError, "5, is not a multiple of 3"),
        (lambda x, w: tf.batch_to_space_nd(x, [2], [[5, 4]]), ValueError, "cannot be cropped"),
    ],
)
def test_bad_arguments_fail_while_the_graph_is_built(build, error, words):
    with pytest.raises(error, match=words):
        build(tf.placeholder(tf.float32, [2, 4, 4, 3]), tf.placeholder(tf.float32, [3, 3, 3, 3]))


def test_a_shape_that_is_only_known_in_the_run_fails_there_with_the_users_line(session):
    x = tf.placeholder(tf.float32)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)Conv2D.*3 channels.*test_windows\.py"):
        session.run(tf.nn.conv2d(x, tf.ones([1, 1, 2, 2]), 1, "SAME"), {x: np.ones((1, 2, 2, 3))})
