"""LLVM text becomes PTX that ptxas accepts, and what cannot is refused before it can end the process."""

import gc
import re
import sys

import pytest

from codegen.ptx import assembly
from codegen.ptx.assembly import FLOAT_INTRINSICS, INTEGER_INTRINSICS, UnsupportedModule, to_cached_ptx, to_ptx
from tests.support.gpu_kernels import ADD, BROADCAST, STAGE, assemble, kernel_text

needs_ptxas = pytest.mark.skipif(sys.platform != "linux", reason="ptxas is installed only on Linux")

OPERAND_COUNTS = {
    **dict.fromkeys(["copysign", "minnum", "maxnum", "minimum", "maximum", "smin", "smax", "umin", "umax"], 2),
    **dict.fromkeys(["fma", "fshl", "fshr"], 3),
}
FLOATS = {"f32": "float", "f64": "double", "v4f32": "<4 x float>"}
INTEGERS = {"i8": "i8", "i16": "i16", "i32": "i32", "i64": "i64", "v4i8": "<4 x i8>"}


def wrapper(name, suffix, type_name):
    """A function that calls one intrinsic."""
    parameters = ", ".join(f"{type_name} %x{index}" for index in range(OPERAND_COUNTS.get(name, 1)))
    flag, false = (", i1", " false") if name in ("abs", "ctlz", "cttz") else ("", "")
    return f"""
      declare {type_name} @llvm.{name}.{suffix}({parameters}{flag})
      define {type_name} @{name}_{suffix}({parameters}) {{
        %y = call {type_name} @llvm.{name}.{suffix}({parameters}{flag}{false})
        ret {type_name} %y
      }}"""


@needs_ptxas
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_the_allowed_arithmetic_intrinsics_assemble(architecture, tmp_path):
    wrappers = [wrapper(name, *types) for name in FLOAT_INTRINSICS for types in FLOATS.items()]
    wrappers += [wrapper(name, *types) for name in INTEGER_INTRINSICS for types in INTEGERS.items()]
    ptx = to_ptx(BROADCAST + "".join(wrappers), architecture)
    assert ".extern .func" not in ptx
    assert "entry function 'main'" in assemble(ptx, architecture, tmp_path)


@needs_ptxas
def test_asynchronous_copies_need_sm_80(tmp_path):
    ptx = to_ptx(STAGE, "sm_80")
    assert "cp.async.cg.shared.global" in ptx
    assert "0 bytes spill stores" in assemble(ptx, "sm_80", tmp_path)
    with pytest.raises(UnsupportedModule, match="needs sm_80"):
        to_ptx(STAGE, "sm_75")


@pytest.mark.parametrize(
    ("architecture", "target", "version"),
    [("sm_61", 61, "6.0"), ("sm_75", 75, "6.3"), ("sm_87", 86, "7.1"), ("sm_90", 90, "7.8"), ("sm_250", 120, "8.7")],
)
def test_a_card_gets_the_newest_target_it_can_run_in_the_oldest_ptx(architecture, target, version):
    text = kernel_text("%y = call i32 @llvm.nvvm.shfl.sync.up.i32(i32 -1, i32 %n, i32 1, i32 0)")
    assert f".version {version}\n.target sm_{target}\n" in to_ptx(text, architecture)


@pytest.mark.parametrize("architecture", ["", "h100", "sm_35", "sm_90,+ptx1"])
def test_an_unknown_target_is_refused(architecture):
    with pytest.raises(ValueError, match=re.escape(repr(architecture))):
        to_ptx(ADD, architecture)


@pytest.mark.parametrize(
    ("attributes", "extra"),
    [
        ('"nvvm.maxntid"="128" "nvvm.minctasm"="3"', ""),
        ("#0", 'attributes #0 = { "nvvm.maxntid"="128" "nvvm.minctasm"="3" }'),
        (
            "",
            '!nvvm.annotations = !{!0, !1}\n!0 = !{ptr @main, !"maxntidx", i32 128}\n'
            '!1 = !{ptr @main, !"minctasm", i32 3}',
        ),
    ],
    ids=["attributes", "group", "annotations"],
)
def test_launch_bounds_reach_the_ptx(attributes, extra):
    ptx = to_ptx(kernel_text("", extra, attributes), "sm_90")
    assert re.search(r"\.maxntid 128\b", ptx)
    assert ".minnctapersm 3" in ptx


def test_a_product_and_a_sum_are_rounded_apart():
    text = kernel_text("""
      %x = load float, ptr addrspace(1) %from, !invariant.load !{}
      %square = fmul float %x, %x
      %sum = fadd float %square, %x
      store float %sum, ptr addrspace(1) %to
    """)
    ptx = to_ptx(text, "sm_90")
    # Without .rn, the driver would be free to fuse them.
    assert "mul.rn.f32" in ptx and "add.rn.f32" in ptx and "fma" not in ptx
    assert "ld.global.nc" in ptx


def test_cached_ptx_is_compiled_once_for_each_text_and_target(monkeypatch, tmp_path):
    monkeypatch.setenv("GRAPHDIFF_CACHE_DIR", str(tmp_path))
    requests = [(ADD, "sm_75"), (ADD, "sm_90"), (BROADCAST, "sm_90")]
    expected = [to_ptx(*request).encode() for request in requests]
    assert [to_cached_ptx(*request) for request in requests] == expected
    monkeypatch.delattr(assembly, "to_ptx")
    assert [to_cached_ptx(*request) for request in requests] == expected


def test_helpers_are_inlined_unless_marked_noinline():
    assert "call" in to_ptx(BROADCAST, "sm_90")
    assert "call" not in to_ptx(BROADCAST.replace("noinline", "alwaysinline"), "sm_90")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ADD + "declare double @llvm.sin.f64(double)", "llvm.sin.f64"),
        (ADD + "declare float @tanhf(float)", "tanhf"),
        (ADD + "declare fp128 @llvm.sqrt.f128(fp128)", "llvm.sqrt.f128"),
        (ADD.replace("@main", '@"a/b.1"'), "'a/b.1' is not a valid name"),
        (ADD + "@table = addrspace(3) global i32 0", "global 'table'"),
        (kernel_text("%r = frem float 1.0, 2.0"), "frem"),
        (kernel_text("%x = add i32 %x, 1"), "not valid LLVM"),
        ("nonsense", "not valid LLVM"),
    ],
    ids=["sine", "library", "wide", "name", "global", "remainder", "unverified", "unparsed"],
)
def test_what_cannot_be_lowered_is_refused(text, message):
    with pytest.raises(UnsupportedModule, match=message):
        to_ptx(text, "sm_90")


def test_a_refused_module_can_be_collected_in_a_cycle():
    for _ in range(20):
        with pytest.raises(UnsupportedModule, match="global") as raised:
            to_ptx(ADD + "@table = addrspace(3) global i32 0", "sm_90")
        raised.value.cycle = raised
    del raised
    assert gc.collect() > 0
