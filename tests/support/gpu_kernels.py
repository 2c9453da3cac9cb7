"""Small hand-written GPU kernels, and ways to run and assemble them."""

import importlib.metadata
import subprocess

import numpy as np

from codegen.ptx.device import Launch

PRELUDE = """
@shared = external addrspace(3) global [0 x i8], align 16
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
declare void @llvm.nvvm.barrier0()
declare i32 @llvm.nvvm.shfl.sync.bfly.i32(i32, i32, i32, i32)
declare i32 @llvm.nvvm.shfl.sync.up.i32(i32, i32, i32, i32)
declare i32 @llvm.nvvm.shfl.sync.down.i32(i32, i32, i32, i32)
declare i32 @llvm.nvvm.shfl.sync.idx.i32(i32, i32, i32, i32)
declare i32 @llvm.nvvm.vote.ballot.sync(i32, i1)
"""
BARRIER = "call void @llvm.nvvm.barrier0()"
ASYNC_COPIES = """
declare void @llvm.nvvm.cp.async.cg.shared.global.16(ptr addrspace(3), ptr addrspace(1))
declare void @llvm.nvvm.cp.async.wait.all()
"""
AWAIT_COPIES = "call void @llvm.nvvm.cp.async.wait.all()"


def kernel_text(body, extra="", attributes=""):
    """A module with `main(target, source, number)`. Thread %i of the grid has 4-byte slots at %to, %from and %slot."""
    return f"""{PRELUDE}{extra}
define ptx_kernel void @main(i64 %target_address, i64 %source_address, i64 %number) {attributes} {{
entry:
  %tid = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %threads = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %start = mul i32 %block, %threads
  %i = add i32 %start, %tid
  %n = trunc i64 %number to i32
  %target = inttoptr i64 %target_address to ptr addrspace(1)
  %source = inttoptr i64 %source_address to ptr addrspace(1)
  %to = getelementptr i32, ptr addrspace(1) %target, i32 %i
  %from = getelementptr i32, ptr addrspace(1) %source, i32 %i
  %slot = getelementptr i32, ptr addrspace(3) @shared, i32 %tid
  {body}
  ret void
}}
"""


ADD = kernel_text("""
  %x = load i32, ptr addrspace(1) %from
  %sum = add i32 %x, %n
  store i32 %sum, ptr addrspace(1) %to
""")

# Each thread takes the value of thread `number` of its block, through a barrier in another function.
BROADCAST = kernel_text(
    """
  %x = load i32, ptr addrspace(1) %from, !invariant.load !{}
  store i32 %x, ptr addrspace(3) %slot
  call void @"meet.1"()
  %chosen = getelementptr i32, ptr addrspace(3) @shared, i32 %n
  %y = load i32, ptr addrspace(3) %chosen
  store i32 %y, ptr addrspace(1) %to
""",
    f'define internal void @"meet.1"() noinline {{\n  {BARRIER}\n  ret void\n}}',
)

# Thread 0 copies `number` 16-byte pieces to shared memory, and each thread then reads its own word.
STAGE = kernel_text(
    f"""
  %leads = icmp eq i32 %tid, 0
  br i1 %leads, label %copy, label %copied
copy:
  %piece = phi i32 [0, %entry], [%next, %copy]
  %piece_to = getelementptr <4 x i32>, ptr addrspace(3) @shared, i32 %piece
  %piece_from = getelementptr <4 x i32>, ptr addrspace(1) %from, i32 %piece
  call void @llvm.nvvm.cp.async.cg.shared.global.16(ptr addrspace(3) %piece_to, ptr addrspace(1) %piece_from)
  %next = add i32 %piece, 1
  %more = icmp slt i32 %next, %n
  br i1 %more, label %copy, label %copied
copied:
  {AWAIT_COPIES}
  {BARRIER}
  %x = load i32, ptr addrspace(3) %slot
  store i32 %x, ptr addrspace(1) %to
""",
    ASYNC_COPIES,
)


def load(device, text):
    return device.load(text, ["main"])["main"]


def to_device(device, array):
    memory = device.allocate(array.nbytes)
    device.upload(memory.address, array)
    return memory


def to_host(device, memory, dtype=np.int32):
    array = np.empty(memory.nbytes // np.dtype(dtype).itemsize, dtype)
    device.download(array, memory.address)
    return array


def play(device, replay):
    replay.start()
    device.synchronize()


def run(device, text, values, blocks, threads, shared_bytes=0, number=0):
    """Launch `main` from `values` to a fresh array like them, and return that."""
    source, target = to_device(device, values), device.allocate(values.nbytes)
    launch = Launch(load(device, text), blocks, threads, shared_bytes, (target.address, source.address, number))
    play(device, device.record([[launch]]))
    return to_host(device, target, values.dtype)


def assemble(ptx, architecture, directory):
    """Assemble PTX with NVIDIA's ptxas, and return its report of registers and spills."""
    (ptxas,) = [file.locate() for file in importlib.metadata.files("nvidia-cuda-nvcc") if file.name == "ptxas"]
    source = directory / "kernels.ptx"
    source.write_text(ptx)
    command = [ptxas, "--verbose", f"--gpu-name={architecture}", source, "-o", directory / "kernels.cubin"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stderr
