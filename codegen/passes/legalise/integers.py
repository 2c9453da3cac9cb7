"""Integer matrix products, as sums of elementwise products."""

from codegen import ir
from codegen.ir.build import product_as_sum
from codegen.passes.legalise.translation import translate


def remove_integer_products(program: ir.Program) -> ir.Program:
    return translate(program, lambda x: (x, x), _convert, lambda _, form: form)


def _convert(value: ir.Value, operands: list[ir.Value]) -> ir.Value:
    value = value.with_operands(operands)
    return product_as_sum(value) if isinstance(value, ir.Contract) and value.dtype.kind in "iu" else value
