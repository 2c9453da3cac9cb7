import itertools

import numpy as np
import pytest

from codegen.ir.functions import CONVERSIONS, FUNCTIONS
from codegen.kernels.formulas import Body, Instruction
from codegen.llvm.bodies import apply, emit_body
from codegen.llvm.builder import BOOL, F32, I64, U64, Function, Module, PointerTo
from tests.support.llvm import APPROXIMATE, DTYPES, HOST, PLAIN, Compiled, elementwise_function, evaluate, signatures


def awkward(dtype):
    random = np.random.default_rng(0)
    if dtype.kind == "b":
        return np.array([False, True])
    noise = np.frombuffer(random.bytes(16 * dtype.itemsize), dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        ends = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max], dtype)
        return np.concatenate([np.array([0, 1, -1, 2, 3, -7, 8, 31, 32, 64, 100]).astype(dtype), ends, noise])
    limits = np.finfo(dtype)
    powers = np.array([2.0**power for power in (7, 8, 15, 16, 23, 31, 32, 52, 63, 64)], dtype)
    ends = [limits.smallest_subnormal * 3, limits.tiny, limits.max, np.inf, np.nan]
    sizes = np.concatenate([np.array([0, 0.1, 0.5, 1, 1.5, 2.5, 3, *ends], dtype), powers, np.nextafter(powers, 0)])
    return np.concatenate([sizes, -sizes, noise[np.isfinite(noise)]])


def assert_same(actual, expected, message, signed_zeros=True):
    np.testing.assert_array_equal(actual, expected, message, strict=True)
    if expected.dtype.kind == "f" and signed_zeros:
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), message)


def reference(name, result, *operands):
    with np.errstate(all="ignore"):
        return CONVERSIONS[name](*operands, result) if name in CONVERSIONS else FUNCTIONS[name].reference(*operands)


@pytest.mark.parametrize(("lanes", "target"), [(1, HOST), (8, HOST), (4, PLAIN)])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_exact_functions_match_their_definitions(dtype, lanes, target):
    cases = [case for case in signatures(dtype) if case[0] not in APPROXIMATE]
    module = Module(target)
    for number, case in enumerate(cases):
        elementwise_function(module, *case, lanes).export(f"case{number}")
    compiled = Compiled(module)
    for number, (name, dtypes, result) in enumerate(cases):
        grids = np.meshgrid(*map(awkward, dtypes))
        operands = [np.resize(grid, grid.size + -grid.size % lanes) for grid in grids]
        if name == "bitcast" and result == BOOL:
            operands = [(operands[0] != 0).astype(dtype)]
        actual = np.empty(len(operands[0]), result)
        compiled(f"case{number}", actual, *operands, len(actual))
        assert_same(actual, reference(name, result, *operands), f"{name} to {result}", name not in ("max", "min"))


@pytest.mark.parametrize("dtype", list(map(np.dtype, ["?", "i1", "u4", "f4"])), ids=str)
def test_constant_operands_fold_to_the_same_results(dtype):
    numbers = np.array([0, 1, -1, -128, np.nan if dtype.kind == "f" else 7]).astype(F32 if dtype.kind == "f" else I64)
    numbers = numbers.astype(dtype)
    cases = [case for case in signatures(dtype) if len(case[1]) == 2 and case[0] not in APPROXIMATE]
    function = Function(Module(HOST), [PointerTo(np.dtype("f8")), PointerTo(dtype)])
    output, source = function.parameters
    loaded = [(source + index).load() for index in range(len(numbers))]
    constants = [function.constant(number, dtype) for number in numbers]
    expected = []
    for (name, _, result), (left, right), i, j in itertools.product(
        cases, [(constants, loaded), (loaded, constants), (constants, constants)], range(5), range(5)
    ):
        (output + len(expected)).store(apply(function, name, result, left[i], right[j]).cast("f8"))
        expected.append(reference(name, result, numbers[i : i + 1], numbers[j : j + 1])[0])
    function.export("main")
    actual = np.empty(len(expected))
    Compiled(function.module)("main", actual, numbers)
    np.testing.assert_array_equal(actual, np.array(expected, "f8"))


def test_philox_gives_its_published_first_block():
    assert evaluate("random_bits", np.zeros(1, U64), np.zeros(1, U64))[0] == 0xE169C58D_6627E8D5


def test_a_body_mixes_scalars_with_vectors():
    instructions = (
        Instruction("load", F32, (), 0),
        Instruction("total", F32, (), 0),
        Instruction("literal", F32, (), 0xC0200000),
        Instruction("mul", F32, (1, 2)),
        Instruction("add", F32, (0, 3)),
        Instruction("sin", F32, (4,)),
        Instruction("cos", F32, (4,)),
        Instruction("cos", F32, (0,)),
    )
    function = Function(Module(HOST), [PointerTo(F32), PointerTo(F32)])
    output, source = function.parameters

    def leaf(instruction, operands):
        return source.load(4 if instruction.function == "load" else 1)

    for number, result in enumerate(emit_body(function, Body(instructions, (3, 5, 6, 7)), 4, leaf)):
        (output + 4 * number).store(result)
    function.export("main")
    x, actual = np.array([2, -1, 1e6, 0.25], F32), np.empty((4, 4), F32)
    Compiled(function.module)("main", actual, x)
    np.testing.assert_allclose(actual, [[-5] * 4, np.sin(x - 5), np.cos(x - 5), np.cos(x)], rtol=5e-7)
