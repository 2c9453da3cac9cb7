"""What stands for the card's instructions in a simulated kernel, as LLVM text that joins the scheduler's."""

from codegen.ptx.device import MAX_THREADS
from codegen.ptx.simulator.memory import ADDRESS_BITS, GRANULE_BITS, NAN_BYTE, REGION_BITS
from codegen.ptx.simulator.scheduler import SHARED_BYTES, STACKS_BYTES, Fault

_SPECIAL_REGISTERS = ("tid", "ntid", "ctaid", "nctaid")
_PENDING_COPIES = 64

# The source lane and the test that it is in range, as the PTX manual defines shfl.sync.
_SOURCE_LANES = {
    "bfly": ("xor i32 %lane, %operand", "sle"),
    "up": ("sub i32 %lane, %operand", "sge"),
    "down": ("add i32 %lane, %operand", "sle"),
    "idx": ("or i32 %segment, %within_segment", "sle"),
}

SERVICES = {
    **{f"simulator.{register}": ("i32", "") for register in _SPECIAL_REGISTERS},
    **{f"simulator.{mode}": ("i32", "i64, i32, i32, i32, i32") for mode in _SOURCE_LANES},
    "simulator.ballot": ("i32", "i64, i32, i1"),
    "simulator.wait": ("void", "i64"),
    "simulator.start_copy": ("void", "i64, ptr addrspace(3), ptr addrspace(1)"),
    "simulator.finish_copies": ("void", ""),
    "simulator.check_global": ("void", "ptr addrspace(1), i64, i64, i64"),
    "simulator.check_shared": ("void", "ptr addrspace(3), i64, i64, i64"),
    "simulator.check_generic": ("void", "ptr, i64, i64, i64"),
}
"""The functions that kernels call, with their result and parameter types."""


def services_text() -> str:
    """The definitions of all services but the scheduler's own `simulator.wait`."""
    return _REGISTERS + _SHUFFLES + _COPIES + _CHECKS


_REGISTERS = "".join(
    f"""
define i32 @simulator.{register}() {{
  %wide = load i64, ptr @{register}
  %value = trunc i64 %wide to i32
  ret i32 %value
}}
"""
    for register in _SPECIAL_REGISTERS
)

_SHUFFLES = f"""
@offers = internal global [2 x [32 x i32]] zeroinitializer

; Offers a value to the warp, and returns the offers of all its lanes.
; Offers alternate between two banks, since a lane makes its next offer before later lanes have read this one.
define internal ptr @exchange(i64 %site, i32 %mask, i32 %value) {{
  %tid = load i64, ptr @tid
  %lane = and i64 %tid, 31
  %threads = load i64, ptr @ntid
  %last_of_warp = or i64 %tid, 31
  %whole_warp = icmp ult i64 %last_of_warp, %threads
  %full_mask = icmp eq i32 %mask, -1
  %complete = and i1 %whole_warp, %full_mask
  call void @require(i1 %complete, i64 {Fault.PARTIAL_SHUFFLE}, i64 %site, i64 0)
  %bank = load i64, ptr @bank
  %offers = getelementptr [32 x i32], ptr @offers, i64 %bank
  %mine = getelementptr i32, ptr %offers, i64 %lane
  store i32 %value, ptr %mine
  %event = sub i64 0, %site
  call void @simulator.wait(i64 %event)
  ret ptr %offers
}}

define i32 @simulator.ballot(i64 %site, i32 %mask, i1 %vote) {{
  %value = zext i1 %vote to i32
  %offers = call ptr @exchange(i64 %site, i32 %mask, i32 %value)
  %values = load <32 x i32>, ptr %offers, align 4
  %votes = trunc <32 x i32> %values to <32 x i1>
  %result = bitcast <32 x i1> %votes to i32
  ret i32 %result
}}
""" + "".join(
    f"""
define i32 @simulator.{mode}(i64 %site, i32 %mask, i32 %value, i32 %b, i32 %c) {{
  %tid = call i32 @simulator.tid()
  %lane = and i32 %tid, 31
  %operand = and i32 %b, 31
  %segment_mask = lshr i32 %c, 8
  %segment = and i32 %lane, %segment_mask
  %not_segment_mask = xor i32 %segment_mask, 31
  %within_mask = and i32 %not_segment_mask, 31
  %within_segment = and i32 %operand, %within_mask
  %clamp = and i32 %c, %within_mask
  %limit = or i32 %segment, %clamp
  %wanted = {wanted}
  %in_range = icmp {comparison} i32 %wanted, %limit
  %source = select i1 %in_range, i32 %wanted, i32 %lane
  %offers = call ptr @exchange(i64 %site, i32 %mask, i32 %value)
  %theirs = getelementptr i32, ptr %offers, i32 %source
  %result = load i32, ptr %theirs
  ret i32 %result
}}
"""
    for mode, (wanted, comparison) in _SOURCE_LANES.items()
)

_COPIES = f"""
@pending_copies = internal global [{MAX_THREADS} x [{_PENDING_COPIES} x [2 x ptr]]] zeroinitializer

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

; The target holds NaN until this thread waits for its copies, or has too many of them pending.
define void @simulator.start_copy(i64 %site, ptr addrspace(3) %shared_target, ptr addrspace(1) %global_source) {{
entry:
  call void @simulator.check_shared(ptr addrspace(3) %shared_target, i64 15, i64 16, i64 %site)
  call void @simulator.check_global(ptr addrspace(1) %global_source, i64 15, i64 16, i64 %site)
  %target = addrspacecast ptr addrspace(3) %shared_target to ptr
  %source = addrspacecast ptr addrspace(1) %global_source to ptr
  %tid = load i64, ptr @tid
  %counter = getelementptr i8, ptr @pending_counts, i64 %tid
  %earlier = load i8, ptr %counter
  %is_full = icmp eq i8 %earlier, {_PENDING_COPIES}
  br i1 %is_full, label %make_room, label %append
make_room:
  call void @simulator.finish_copies()
  br label %append
append:
  %index = load i8, ptr %counter
  %target_slot = getelementptr [{_PENDING_COPIES} x [2 x ptr]], ptr @pending_copies, i64 %tid, i8 %index
  %source_slot = getelementptr ptr, ptr %target_slot, i64 1
  store ptr %target, ptr %target_slot
  store ptr %source, ptr %source_slot
  %count = add i8 %index, 1
  store i8 %count, ptr %counter
  call void @llvm.memset.p0.i64(ptr %target, i8 {NAN_BYTE}, i64 16, i1 false)
  ret void
}}

define void @simulator.finish_copies() {{
entry:
  %tid = load i64, ptr @tid
  %counter = getelementptr i8, ptr @pending_counts, i64 %tid
  %count = load i8, ptr %counter
  store i8 0, ptr %counter
  br label %test
test:
  %index = phi i8 [0, %entry], [%next, %copy]
  %more = icmp ult i8 %index, %count
  br i1 %more, label %copy, label %done
copy:
  %target_slot = getelementptr [{_PENDING_COPIES} x [2 x ptr]], ptr @pending_copies, i64 %tid, i8 %index
  %source_slot = getelementptr ptr, ptr %target_slot, i64 1
  %target = load ptr, ptr %target_slot
  %source = load ptr, ptr %source_slot
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 16, i1 false)
  %next = add i8 %index, 1
  br label %test
done:
  ret void
}}
"""

_CHECKS = f"""
define internal void @check_alignment(i64 %address, i64 %alignment, i64 %site) alwaysinline {{
  %low_bits = sub i64 %alignment, 1
  %excess = and i64 %address, %low_bits
  %aligned = icmp eq i64 %excess, 0
  call void @require(i1 %aligned, i64 {Fault.MISALIGNED}, i64 %site, i64 %address)
  ret void
}}

define internal void @check_allocated(i64 %address, i64 %site) alwaysinline {{
  %in_space = icmp ult i64 %address, {1 << ADDRESS_BITS}
  call void @require(i1 %in_space, i64 {Fault.OUTSIDE_GLOBAL}, i64 %site, i64 %address)
  %directory = load ptr, ptr @directory
  %region = lshr i64 %address, {REGION_BITS}
  %entry = getelementptr ptr, ptr %directory, i64 %region
  %table = load ptr, ptr %entry
  %has_table = icmp ne ptr %table, null
  call void @require(i1 %has_table, i64 {Fault.OUTSIDE_GLOBAL}, i64 %site, i64 %address)
  %in_region = and i64 %address, {(1 << REGION_BITS) - 1}
  %granule = lshr i64 %in_region, {GRANULE_BITS}
  %slot = getelementptr i16, ptr %table, i64 %granule
  %narrow_count = load i16, ptr %slot
  %count = zext i16 %narrow_count to i64
  %in_granule = and i64 %address, {(1 << GRANULE_BITS) - 1}
  %allocated = icmp ult i64 %in_granule, %count
  call void @require(i1 %allocated, i64 {Fault.OUTSIDE_GLOBAL}, i64 %site, i64 %address)
  ret void
}}

; The extent of an access is the distance from its first byte to its last.
define void @simulator.check_global(ptr addrspace(1) %pointer, i64 %extent, i64 %alignment, i64 %site) {{
  %address = ptrtoint ptr addrspace(1) %pointer to i64
  %last = add i64 %address, %extent
  call void @check_alignment(i64 %address, i64 %alignment, i64 %site)
  call void @check_allocated(i64 %address, i64 %site)
  call void @check_allocated(i64 %last, i64 %site)
  ret void
}}

define void @simulator.check_shared(ptr addrspace(3) %pointer, i64 %extent, i64 %alignment, i64 %site) {{
  %address = ptrtoint ptr addrspace(3) %pointer to i64
  %offset = sub i64 %address, ptrtoint (ptr @shared to i64)
  %last = add i64 %offset, %extent
  call void @check_alignment(i64 %offset, i64 %alignment, i64 %site)
  %nbytes = load i64, ptr @shared_bytes
  %starts_inside = icmp ult i64 %offset, %nbytes
  %ends_inside = icmp ult i64 %last, %nbytes
  %inside = and i1 %starts_inside, %ends_inside
  call void @require(i1 %inside, i64 {Fault.OUTSIDE_SHARED}, i64 %site, i64 %offset)
  ret void
}}

define void @simulator.check_generic(ptr %pointer, i64 %extent, i64 %alignment, i64 %site) {{
entry:
  %address = ptrtoint ptr %pointer to i64
  %stacks = load i64, ptr @stacks
  %in_stacks = sub i64 %address, %stacks
  %is_local = icmp ult i64 %in_stacks, {STACKS_BYTES}
  br i1 %is_local, label %local, label %not_local
local:
  call void @check_alignment(i64 %address, i64 %alignment, i64 %site)
  ret void
not_local:
  %in_shared = sub i64 %address, ptrtoint (ptr @shared to i64)
  %is_shared = icmp ult i64 %in_shared, {SHARED_BYTES}
  br i1 %is_shared, label %shared, label %global
shared:
  %shared_pointer = addrspacecast ptr %pointer to ptr addrspace(3)
  call void @simulator.check_shared(ptr addrspace(3) %shared_pointer, i64 %extent, i64 %alignment, i64 %site)
  ret void
global:
  %global_pointer = addrspacecast ptr %pointer to ptr addrspace(1)
  call void @simulator.check_global(ptr addrspace(1) %global_pointer, i64 %extent, i64 %alignment, i64 %site)
  ret void
}}
"""
