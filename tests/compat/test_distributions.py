"""`tf.distributions` and `tf.contrib.distributions`, against SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import graphdiff as tf
from tests.support.expected import assert_values

ds = tf.contrib.distributions
LOC, SCALE, POINT = np.array([[0.5], [-1.0]]), np.array([0.5, 1.0, 2.0]), np.array([0.7, -0.5, 3.0])
PROBS = np.array([0.25, 0.0, 0.75])
COVARIANCE = np.array([[2.0, 0.6, 0.0], [0.6, 1.0, -0.3], [0.0, -0.3, 0.5]])


def test_densities_and_statistics_of_a_batch(session):
    pairs = []
    for ours, theirs in [
        (ds.Normal(LOC, SCALE), stats.norm(LOC, SCALE)),
        (ds.Laplace(LOC, SCALE), stats.laplace(LOC, SCALE)),
        (ds.Uniform(LOC, LOC + SCALE), stats.uniform(LOC, SCALE)),
    ]:
        assert ours.sample([5, 4]).shape == [5, 4, 2, 3]
        pairs += [(ours.log_prob(POINT), theirs.logpdf(POINT)), (ours.cdf(POINT), theirs.cdf(POINT))]
        pairs += [(ours.mean(), theirs.mean()), (ours.stddev(), theirs.std()), (ours.entropy(), theirs.entropy())]
    full, normal = ds.MultivariateNormalFullCovariance(SCALE, COVARIANCE), stats.multivariate_normal(SCALE, COVARIANCE)
    diagonal, standard = ds.MultivariateNormalDiag(POINT, SCALE), ds.MultivariateNormalDiag(np.zeros(3))
    mixture = ds.Mixture(ds.Categorical(probs=PROBS[::2]), [full, diagonal])
    densities = np.array([normal.pdf(POINT), stats.norm(0, SCALE).pdf(0).prod()])
    pairs += [
        (full.log_prob([POINT, SCALE]), normal.logpdf([POINT, SCALE])),
        (full.entropy(), normal.entropy()),
        (ds.kl_divergence(diagonal, standard), np.sum((POINT**2 + SCALE**2 - 1) / 2 - np.log(SCALE))),
        (mixture.prob(POINT), PROBS[::2] @ densities),
    ]
    assert_values(session, pairs, rtol=1e-12)


def test_a_class_that_never_comes_leaves_statistics_finite(session):
    classes, coins = ds.Categorical(probs=PROBS), ds.Bernoulli(probs=PROBS)
    pairs = [
        (classes.prob([2, 1]), [0.75, 0]),
        (classes.entropy(), stats.entropy(PROBS)),
        (classes.kl_divergence(ds.Categorical(POINT)), stats.entropy(PROBS, special.softmax(POINT))),
        (coins.prob([1, 0, 0]), [0.25, 1, 0.25]),
        (coins.entropy(), stats.bernoulli(PROBS).entropy()),
    ]
    assert_values(session, pairs, atol=1e-12)


def test_samples_have_the_moments_and_carry_gradients(session):
    tf.set_random_seed(0)
    scale, count = tf.constant(SCALE), 20_000
    parts = [ds.Normal(LOC[0], scale), ds.Laplace(LOC[1], scale), ds.Uniform(-scale, scale)]
    mixture = ds.Mixture(ds.Categorical(probs=np.array([[0.2, 0.5, 0.3], PROBS, PROBS[::-1]])), parts)
    vectors, coins = ds.MultivariateNormalFullCovariance(POINT, COVARIANCE), ds.Bernoulli(POINT, dtype=tf.float64)
    pairs = []
    for one in mixture, vectors, coins:
        mean, variance = tf.nn.moments(one.sample(count), [0])
        pairs += [((mean - one.mean()) / one.stddev(), 0), (variance / one.variance(), 1)]
    pairs.append((tf.gradients(tf.square(parts[0].sample(count)), scale)[0] / count / (2 * SCALE), 1))
    assert_values(session, pairs, atol=0.08)


def test_bad_parameters_are_refused(session):
    with pytest.raises(ValueError, match="logits or probs"):
        ds.Categorical()
    with pytest.raises(NotImplementedError, match="Normal from Laplace"):
        ds.kl_divergence(ds.Normal(0.0, 1.0), ds.Laplace(0.0, 1.0))
    scale = tf.placeholder(tf.float32, [])
    with pytest.raises(tf.errors.InvalidArgumentError, match="scale must be positive"):
        session.run(ds.Normal(0.0, scale, validate_args=True).sample(), {scale: -1})
