"""The shape rule of the ops with which optimizers change variables."""

from graphdiff.graph import Op, TensorSpec, merge_dims


class Update(Op):
    """Inputs are the variables in `updates`, then scalars, then the gradient."""

    def infer(self, *inputs: TensorSpec) -> list[TensorSpec]:
        variables, scalars, grad = inputs[: len(self.updates)], inputs[len(self.updates) : -1], inputs[-1]
        self.require_same_dtype(*inputs)
        self.require_kind(grad, "fc")
        for variable in variables:
            merge_dims(variable.shape, grad.shape)
        for scalar in scalars:
            self.require_rank(scalar, 0)
        return list(variables)
