"""`tf.contrib.distributions`: those of `tf.distributions`, normal vectors and mixtures."""

from collections.abc import Sequence
from typing import Any, Self

import graphdiff as tf
from graphdiff.compat.distributions import Bernoulli, Categorical, Distribution, Laplace, Normal, Uniform, kl_divergence
from graphdiff.compat.distributions.base import checked
from graphdiff.compat.distributions.continuous import LOG_ROOT_TWO_PI
from graphdiff.graph import convert_matching

__all__ = ["Bernoulli", "Categorical", "Distribution", "Laplace", "Mixture", "MultivariateNormalDiag", "Normal"]
__all__ += ["MultivariateNormalFullCovariance", "MultivariateNormalTriL", "Uniform", "kl_divergence"]


class MultivariateNormalDiag(Distribution):
    """Vectors of independent normal elements, with deviations `scale_diag` plus `scale_identity_multiplier`, or 1."""

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiag",
    ) -> None:
        if loc is None and scale_diag is None:
            raise ValueError(f"{name} needs loc or scale_diag, to know the length of its vectors")
        if scale_diag is None:
            self.loc, scale = convert_matching(loc, 1 if scale_identity_multiplier is None else 0)
        else:
            scale, self.loc = convert_matching(scale_diag, 0 if loc is None else loc)
        if scale_identity_multiplier is not None:
            scale += tf.convert_to_tensor(scale_identity_multiplier, scale.dtype)[..., None]
        self._elements = Normal(self.loc, abs(scale), validate_args)
        mean = self._elements.mean()
        super().__init__(mean.dtype, mean[..., 0], name, mean.shape[-1:])

    def _sample(self, leading: tf.Tensor, seed: int | None) -> tf.Tensor:
        return self._elements.sample(leading, seed)

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self._elements.log_prob(value), -1)

    def mean(self) -> tf.Tensor:
        return self._elements.mean()

    def mode(self) -> tf.Tensor:
        return self.mean()

    def variance(self) -> tf.Tensor:
        return self._elements.variance()

    def stddev(self) -> tf.Tensor:
        return self._elements.stddev()

    def covariance(self) -> tf.Tensor:
        """The covariance matrix."""
        return tf.matrix_diag(self.variance())

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self._elements.entropy(), -1)

    def _kl_divergence(self, other: Self) -> tf.Tensor:
        return tf.reduce_sum(self._elements.kl_divergence(other._elements), -1)


class MultivariateNormalTriL(Distribution):
    """Normal vectors `loc + L @ noise`, where `L` is the lower triangle of `scale_tril`."""

    def __init__(
        self,
        loc: Any = None,
        scale_tril: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalTriL",
    ) -> None:
        if scale_tril is None:
            raise ValueError(f"{name} needs a matrix: for the identity, use MultivariateNormalDiag")
        matrix, self.loc = convert_matching(scale_tril, 0 if loc is None else loc)
        matrix = checked(matrix, validate_args, lambda x: abs(tf.matrix_diag_part(x)) > 0, "scale_tril is singular")
        self._lower = tf.matrix_band_part(matrix, -1, 0)
        diagonal = tf.matrix_diag_part(self._lower)
        self._mean, self._log_scales = self.loc + tf.zeros_like(diagonal), tf.log(abs(diagonal))
        super().__init__(matrix.dtype, self._mean[..., 0], name, self._mean.shape[-1:])

    def _sample(self, leading: tf.Tensor, seed: int | None) -> tf.Tensor:
        noise = tf.random_normal(tf.concat([leading, tf.shape(self._mean)], 0), dtype=self.dtype, seed=seed)
        return self._mean + tf.linalg.matvec(self._lower, noise)

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        inverse = tf.matrix_triangular_solve(self._lower, tf.matrix_diag(tf.ones_like(self._log_scales)))
        noise = tf.linalg.matvec(inverse, value - self._mean)
        return -tf.reduce_sum(0.5 * tf.square(noise) + self._log_scales + LOG_ROOT_TWO_PI, -1)

    def mean(self) -> tf.Tensor:
        return self._mean

    def mode(self) -> tf.Tensor:
        return self._mean

    def variance(self) -> tf.Tensor:
        return tf.matrix_diag_part(self.covariance())

    def covariance(self) -> tf.Tensor:
        """The covariance matrix."""
        return tf.matmul(self._lower, self._lower, transpose_b=True) * tf.ones_like(self._batch)[..., None, None]

    def entropy(self) -> tf.Tensor:
        return self._for_each(tf.reduce_sum(0.5 + LOG_ROOT_TWO_PI + self._log_scales, -1))


class MultivariateNormalFullCovariance(MultivariateNormalTriL):
    """Normal vectors with mean `loc` and a positive definite `covariance_matrix`."""

    def __init__(
        self,
        loc: Any = None,
        covariance_matrix: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalFullCovariance",
    ) -> None:
        lower = None if covariance_matrix is None else tf.cholesky(covariance_matrix)
        super().__init__(loc, lower, validate_args, allow_nan_stats, name)


class Mixture(Distribution):
    """A value from the one of `components` that the `Categorical` distribution `cat` picks."""

    def __init__(
        self,
        cat: Categorical,
        components: Sequence[Distribution],
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Mixture",
    ) -> None:
        if not isinstance(cat, Categorical):
            raise TypeError(f"cat must be a Categorical, not {cat!r}")
        if not components or not cat.logits.shape[-1:].is_compatible_with([len(components)]):
            raise ValueError(f"cat has logits of shape {cat.logits.shape}, but there are {len(components)} components")
        for component in components:
            component.batch_shape.assert_is_compatible_with(cat.batch_shape)
        self.cat, self.components = cat, list(components)
        super().__init__(components[0].dtype, cat.logits[..., 0], name, components[0].event_shape)

    def _for_events(self, x: tf.Tensor) -> tf.Tensor:
        return x[(..., *[None] * len(self.event_shape))]

    def _sample(self, leading: tf.Tensor, seed: int | None) -> tf.Tensor:
        chosen = self._for_events(tf.to_int32(self.cat.sample(leading, seed)))
        result, *others = (
            component.sample(leading, None if seed is None else seed + number)
            for number, component in enumerate(self.components, 1)
        )
        for number, drawn in enumerate(others, 1):
            result = tf.where_v2(tf.equal(chosen, number), drawn, result)
        return result

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        each = tf.stack([component.log_prob(value) for component in self.components], -1)
        return tf.reduce_logsumexp(each + tf.nn.log_softmax(self.cat.logits), -1)

    def _average(self, values: Sequence[tf.Tensor]) -> tf.Tensor:
        weights = tf.nn.softmax(self.cat.logits)
        return tf.add_n([self._for_events(weights[..., number]) * value for number, value in enumerate(values)])

    def mean(self) -> tf.Tensor:
        return self._average([component.mean() for component in self.components])

    def variance(self) -> tf.Tensor:
        mean = self.mean()
        return self._average([x.variance() + tf.square(x.mean() - mean) for x in self.components])
