import numpy as np

from codegen import ir
from codegen.ir.printer import format_program


def test_each_value_is_one_line_with_its_type_and_origin():
    x, total = ir.placeholder("f4", [9]), ir.placeholder("f4", [])
    with ir.originating_from("model.py:3\n  y = x * scale"):
        y = x * np.arange(9)
    summed = ir.reduce("add", y)
    program = ir.Program((x,), (y,), (total,), {total: summed}, (ir.Check(total < summed, "must\ngrow"),))
    assert format_program(program).splitlines() == [
        "%feed0: float32[9] = input()",
        "%state0: float32[] = input()",
        "%0: float32[9] = constant(0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, ...)  # model.py:3 y = x * scale",
        "%1: float32[9] = mul(%feed0, %0)  # model.py:3 y = x * scale",
        "%2: float32[] = reduce(%1, combiner=add, axes=[0])",
        "%3: bool[] = lt(%state0, %2)",
        "check %3, 'must\\ngrow'",
        "result %1",
        "write %state0 = %2",
    ]
