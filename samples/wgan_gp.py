"""Draw digits with a Wasserstein GAN that has a gradient penalty (Gulrajani et al., 2017).

The penalty is a function of the critic's gradient, so each step differentiates the backward ops of a convolution, a
leaky ReLU and an average pool. The data are scikit-learn's 8 by 8 digits.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import trange

import graphdiff as tf

BATCH = 64
NOISE = 16
PENALTY_WEIGHT = 10.0
CRITIC_STEPS = 3
"""For each step of the generator."""


class Network:
    """Owns a kernel and a bias for each layer, given the kernel's shape and the axis of its outputs."""

    def __init__(self, *layers: tuple[list[int], int]) -> None:
        self.kernels = [
            tf.Variable(tf.truncated_normal(shape, stddev=np.sqrt(2 * shape[axis] / np.prod(shape))))
            for shape, axis in layers
        ]
        self.biases = [tf.Variable(tf.zeros([shape[axis]])) for shape, axis in layers]

    def minimize(self, loss: tf.Tensor) -> tf.Operation:
        return tf.train.AdamOptimizer(2e-3, beta1=0.5, beta2=0.9).minimize(loss, var_list=self.kernels + self.biases)


class Generator(Network):
    """From noise to images with pixels in (0, 1)."""

    def __init__(self) -> None:
        super().__init__(([NOISE, 2 * 2 * 64], -1), ([4, 4, 32, 64], -2), ([4, 4, 1, 32], -2))

    def __call__(self, noise: tf.Tensor) -> tf.Tensor:
        h = tf.reshape(tf.nn.xw_plus_b(noise, self.kernels[0], self.biases[0]), [-1, 2, 2, 64])
        for side, kernel, bias in zip((4, 8), self.kernels[1:], self.biases[1:], strict=True):
            h = tf.nn.conv2d_transpose(tf.nn.relu(h), kernel, [BATCH, side, side, bias.shape[0]], strides=2) + bias
        return tf.sigmoid(h)


class Critic(Network):
    """From images to scores."""

    def __init__(self) -> None:
        super().__init__(([3, 3, 1, 16], -1), ([3, 3, 16, 32], -1), ([2 * 2 * 32, 64], -1), ([64, 1], -1))

    def __call__(self, h: tf.Tensor) -> tf.Tensor:
        for kernel, bias in zip(self.kernels[:2], self.biases[:2], strict=True):
            h = tf.nn.avg_pool(tf.nn.leaky_relu(tf.nn.conv2d(h, kernel, 1, "SAME") + bias), 2, 2, "VALID")
        h = tf.nn.leaky_relu(tf.nn.xw_plus_b(tf.reshape(h, [BATCH, -1]), self.kernels[2], self.biases[2]))
        return tf.nn.xw_plus_b(h, self.kernels[3], self.biases[3])


def slopes(critic: Critic, real: tf.Tensor, fake: tf.Tensor) -> tf.Tensor:
    """The length of the critic's gradient at a random point between each real image and a fake one."""
    between = real + tf.random_uniform([BATCH, 1, 1, 1]) * (fake - real)
    (gradient,) = tf.gradients(critic(between), between)
    return tf.sqrt(tf.reduce_sum(tf.square(gradient), [1, 2, 3]) + 1e-12)


def train(digits: np.ndarray, steps: int, seed: int) -> tuple[np.ndarray, float, float]:
    """A batch of generated images, the critic's estimate of their distance from the digits, and its mean slope."""
    rng = np.random.default_rng(seed)
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(seed)
        generator, critic = Generator(), Critic()
        real, fake = tf.placeholder(tf.float32, [BATCH, 8, 8, 1]), generator(tf.random_normal([BATCH, NOISE]))
        fake_score, slope = tf.reduce_mean(critic(fake)), slopes(critic, real, fake)
        distance = tf.reduce_mean(critic(real)) - fake_score
        critic_step = critic.minimize(PENALTY_WEIGHT * tf.reduce_mean(tf.square(slope - 1)) - distance)
        generator_step = generator.minimize(-fake_score)

        session.run(tf.global_variables_initializer())
        for _ in trange(steps, disable=None):
            for _ in range(CRITIC_STEPS):
                session.run(critic_step, {real: rng.choice(digits, BATCH)})
            session.run(generator_step)
        images, last_distance, last_slopes = session.run([fake, distance, slope], {real: rng.choice(digits, BATCH)})
    return images, float(last_distance), float(last_slopes.mean())


def save_plot(real: np.ndarray, fake: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(8, 4.3), layout="constrained")
    for axes, title, images in zip(figure.subplots(1, 2), ("Real", "Generated"), (real, fake), strict=True):
        framed = np.pad(images[..., 0], [(0, 0), (1, 1), (1, 1)])
        axes.imshow(np.block([list(row) for row in np.split(framed, 8)]), cmap="gray_r", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000, help="steps of the generator (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the noise (%(default)s)")
    parser.add_argument("--plot", type=Path, default=Path("wgan_gp.png"), help="where to save it (%(default)s)")
    args = parser.parse_args()
    digits = (load_digits().images[..., None] / 16).astype(np.float32)
    images, distance, slope = train(digits, args.steps, args.seed)
    save_plot(digits[:BATCH], images, args.plot)
    print(f"Wasserstein estimate {distance:.3f}, mean slope of the critic {slope:.3f}. Saved {args.plot}")


if __name__ == "__main__":
    main()
