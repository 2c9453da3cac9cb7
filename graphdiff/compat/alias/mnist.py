"""`tensorflow.examples.tutorials.mnist.input_data`: MNIST as NumPy arrays, from files that are already there."""

import gzip
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import graphdiff as tf

__all__ = ["read_data_sets"]


class DataSet:
    """Images and their labels, handed out in batches."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, seed: int | None) -> None:
        self.images, self.labels, self.num_examples, self.epochs_completed = images, labels, len(images), 0
        self._random: Any = np.random if seed is None else np.random.RandomState(seed)
        self._waiting = np.empty(0, int)
        self._epochs_begun = 0

    def next_batch(self, batch_size: int, *, shuffle: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The next images and labels. Each epoch gives every example once, and a batch may span two."""
        if not self.num_examples:
            raise ValueError("this set has no examples")
        while len(self._waiting) < batch_size:
            order = self._random.permutation(self.num_examples) if shuffle else np.arange(self.num_examples)
            self._waiting = np.concatenate([self._waiting, order])
            self.epochs_completed, self._epochs_begun = self._epochs_begun, self._epochs_begun + 1
        chosen, self._waiting = self._waiting[:batch_size], self._waiting[batch_size:]
        return self.images[chosen], self.labels[chosen]


class Datasets(NamedTuple):
    """The three parts of MNIST."""

    train: DataSet
    validation: DataSet
    test: DataSet


def _read_idx(path: Path, rank: int) -> np.ndarray:
    """A gzipped IDX file of bytes: two zeros, the type 8, the rank, the big-endian extents, and the elements."""
    if not path.is_file():
        raise FileNotFoundError(f"'{path}' is missing. graphdiff downloads nothing: put MNIST's four files there")
    content = gzip.decompress(path.read_bytes())
    if content[:4] != bytes([0, 0, 8, rank]):
        raise ValueError(f"'{path}' is not an IDX file of bytes with {rank} axes")
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(np.frombuffer(content, ">u4", rank, 4))


def read_data_sets(
    train_dir: str | os.PathLike[str],
    *,
    one_hot: bool = False,
    dtype: Any = tf.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
) -> Datasets:
    """Images in [0, 1], or as bytes for `tf.uint8`. Each is a row with `reshape`, and otherwise `[28, 28, 1]`."""
    if tf.as_dtype(dtype) not in (tf.float32, tf.uint8):
        raise TypeError(f"images are float32 or uint8, not {tf.as_dtype(dtype).name}")

    def read(part: str) -> tuple[np.ndarray, np.ndarray]:
        images = _read_idx(Path(train_dir, f"{part}-images-idx3-ubyte.gz"), 3)
        labels = _read_idx(Path(train_dir, f"{part}-labels-idx1-ubyte.gz"), 1)
        images = images.reshape(len(images), -1) if reshape else images[..., None]
        images = images / np.float32(255) if tf.as_dtype(dtype) is tf.float32 else images.copy()
        return images, np.eye(10)[labels] if one_hot else labels.copy()

    images, labels = read("train")
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"validation_size must be between 0 and {len(images)}, not {validation_size}")
    return Datasets(
        DataSet(images[validation_size:], labels[validation_size:], seed),
        DataSet(images[:validation_size], labels[:validation_size], seed),
        DataSet(*read("t10k"), seed),
    )
