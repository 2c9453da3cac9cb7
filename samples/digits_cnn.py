"""Classify scikit-learn's 8 by 8 digits with convolutions, leaky ReLUs and average pooling."""

import argparse
import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import graphdiff as tf

BATCH = 64


def weights(*shape: int) -> tf.Variable:
    return tf.Variable(tf.truncated_normal(shape, stddev=np.sqrt(2 / np.prod(shape[:-1]))))


def classify(images: tf.Tensor, dropout_rate: tf.Tensor) -> tf.Tensor:
    """The logits of the ten digits."""
    h = images
    for inputs, outputs in (1, 32), (32, 64):
        h = tf.nn.conv2d(h, weights(3, 3, inputs, outputs), strides=1, padding="SAME")
        h = tf.nn.leaky_relu(tf.nn.bias_add(h, tf.Variable(tf.zeros([outputs]))))
        h = tf.nn.avg_pool(h, ksize=2, strides=2, padding="VALID")
    features = tf.nn.dropout(tf.reshape(h, [-1, 2 * 2 * 64]), rate=dropout_rate)
    return tf.nn.xw_plus_b(features, weights(2 * 2 * 64, 10), tf.Variable(tf.zeros([10])))


def train(epochs: int, seed: int) -> float:
    """Train on three quarters of the digits, and return the accuracy on the rest."""
    digits = load_digits()
    train_x, test_x, train_y, test_y = train_test_split(
        digits.images[..., None] / 16, digits.target, test_size=0.25, stratify=digits.target, random_state=seed
    )
    rng = np.random.default_rng(seed)
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(seed)
        images, labels = tf.placeholder(tf.float32, [None, 8, 8, 1]), tf.placeholder(tf.int64, [None])
        dropout_rate, learning_rate = tf.placeholder_with_default(0.0, []), tf.placeholder(tf.float32, [])
        logits = classify(images, dropout_rate)
        loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
        step = tf.train.AdamOptimizer(learning_rate).minimize(loss)
        accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))

        session.run(tf.global_variables_initializer())
        for epoch in range(1, epochs + 1):
            settings = {dropout_rate: 0.2, learning_rate: 0.02 * (1 - (epoch - 1) / epochs)}
            losses = [
                session.run([loss, step], {images: train_x[rows], labels: train_y[rows], **settings})[0]
                for rows in np.array_split(rng.permutation(len(train_x)), len(train_x) // BATCH)
            ]
            print(f"epoch {epoch:2}: training loss {np.mean(losses):.4f}")
        return float(session.run(accuracy, {images: test_x, labels: test_y}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=30, help="passes over the training set (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the split (%(default)s)")
    args = parser.parse_args()
    start = time.perf_counter()
    accuracy = train(args.epochs, args.seed)
    print(f"held-out accuracy {accuracy:.1%}, in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
