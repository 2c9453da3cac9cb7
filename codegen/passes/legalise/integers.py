"""Integer matrix products, as sums of elementwise products."""

from codegen import ir
from codegen.passes.legalise.translation import translate


def remove_integer_products(program: ir.Program) -> ir.Program:
    return translate(program, lambda x: (x, x), _convert, lambda _, form: form)


def _convert(value: ir.Value, operands: list[ir.Value]) -> ir.Value:
    if not isinstance(value, ir.Contract) or value.dtype.kind not in "iu":
        return value.with_operands(operands)
    left, right = operands
    batch, rows_end = value.batch_rank, left.rank - value.depth_rank
    rows = ir.reshape(left, left.shape + (1,) * (value.rank - rows_end))
    columns = ir.reshape(right, right.shape[:batch] + (1,) * (rows_end - batch) + right.shape[batch:])
    return ir.reduce("add", rows * columns, range(rows_end, left.rank))
