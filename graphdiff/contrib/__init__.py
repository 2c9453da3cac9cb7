"""The parts of TensorFlow 1's `tf.contrib` that graphdiff has."""

from graphdiff.contrib import opt
