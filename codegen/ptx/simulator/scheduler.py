"""The simulator's scheduler, as LLVM text.

Each thread of a block is a fiber, and one fiber runs at a time, up to its next event: a shuffle, a barrier or the
kernel's end. The lanes of a warp take turns until they stand at a barrier, and only then does the next warp start,
so threads drift as far apart as a card could let them.

A site is a line number in the kernels' text. An event is a barrier's site, minus a shuffle's site, or 0 for the end.
"""

import enum

from codegen.ptx.device import MAX_THREADS
from codegen.ptx.simulator.fibers import ContextSwitch
from codegen.ptx.simulator.memory import NAN_BYTE

SHARED_BYTES = 232448
# The odd part keeps the tops of the stacks out of each other's cache sets.
STACK_BYTES = (1 << 20) + 4096 + 320
STACKS_BYTES = (MAX_THREADS + 1) * STACK_BYTES


class Fault(enum.IntEnum):
    """Why a launch stopped. The report that goes with it is the block, the thread, a site or event, and a detail."""

    DIVERGED = 1
    MISALIGNED = 2
    OUTSIDE_GLOBAL = 3
    OUTSIDE_SHARED = 4
    PARTIAL_SHUFFLE = 5
    STACK_OVERFLOW = 6


def scheduler_text(switch: ContextSwitch) -> str:
    """The state, `launch` and `simulator.wait`."""
    return _STATE + _launch(switch) + _WAIT


_STATE = f"""
@shared = global [{SHARED_BYTES} x i8] zeroinitializer, align 1024
@report = global [4 x i64] zeroinitializer
@stacks = global ptr null
@directory = global ptr null

@kernel = internal global ptr null
@arguments = internal global ptr null
@tid = internal global i64 0
@ntid = internal global i64 0
@ctaid = internal global i64 0
@nctaid = internal global i64 0
@shared_bytes = internal global i64 0
@reverse = internal global i1 false
@fault = internal global i64 0

@host_stack = internal global ptr null
@saved_stacks = internal global [{MAX_THREADS} x ptr] zeroinitializer
@warp_event = internal global i64 0
@block_event = internal global i64 0
@bank = internal global i64 0
@pending_counts = internal global [{MAX_THREADS} x i8] zeroinitializer

declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i64 @llvm.umin.i64(i64, i64)
declare ptr @llvm.stacksave.p0()
"""


def _launch(switch: ContextSwitch) -> str:
    instructions = r"\0A".join(switch.instructions)
    return f"""
define internal void @switch(ptr %save, ptr %load) naked noinline nounwind {{
  call void asm sideeffect "{instructions}", "~{{memory}}"()
  unreachable
}}

; Runs a grid, and returns 0 or a fault.
define i64 @launch(ptr %kernel, ptr %arguments, i64 %blocks, i64 %threads, i64 %shared_bytes, i64 %synchronises,
                   i64 %in_reverse) {{
entry:
  %reverse = icmp ne i64 %in_reverse, 0
  store ptr %kernel, ptr @kernel
  store ptr %arguments, ptr @arguments
  store i64 %blocks, ptr @nctaid
  store i64 %threads, ptr @ntid
  store i64 %shared_bytes, ptr @shared_bytes
  store i1 %reverse, ptr @reverse
  store i64 0, ptr @fault
  %block = call i64 @first(i64 %blocks)
  call void @start_block(i64 %block)
  %needs_fibers = icmp ne i64 %synchronises, 0
  br i1 %needs_fibers, label %prepare, label %serial
prepare:
  %thread = phi i64 [0, %entry], [%next, %prepare]
  call void @prepare_fiber(i64 %thread, ptr @run_one_thread)
  %next = add i64 %thread, 1
  %more = icmp ult i64 %next, %threads
  br i1 %more, label %prepare, label %run
serial:
  ; Even this runs off the host's stack, so that a fault can abandon it.
  call void @prepare_fiber(i64 {MAX_THREADS - 1}, ptr @run_all_threads)
  br label %run
run:
  %first_thread = load i64, ptr @tid
  %fiber = select i1 %needs_fibers, i64 %first_thread, i64 {MAX_THREADS - 1}
  %saved = getelementptr ptr, ptr @saved_stacks, i64 %fiber
  call void @switch(ptr @host_stack, ptr %saved)
  %fault = load i64, ptr @fault
  ret i64 %fault
}}

; Stack 0 belongs to no fiber: it takes an overflow of the lowest one.
define internal ptr @stack_bottom(i64 %fiber) {{
  %stacks = load ptr, ptr @stacks
  %index = add i64 %fiber, 1
  %bottom = getelementptr [{STACK_BYTES} x i8], ptr %stacks, i64 %index
  ret ptr %bottom
}}

define internal void @prepare_fiber(i64 %fiber, ptr %body) {{
  %bottom = call ptr @stack_bottom(i64 %fiber)
  %frame = getelementptr i8, ptr %bottom, i64 {STACK_BYTES - switch.frame_bytes}
  %return = getelementptr i8, ptr %frame, i64 {switch.return_offset}
  store ptr %body, ptr %return
  %saved = getelementptr ptr, ptr @saved_stacks, i64 %fiber
  store ptr %frame, ptr %saved
  ret void
}}

define internal void @run_one_thread() {{
  %kernel = load ptr, ptr @kernel
  %arguments = load ptr, ptr @arguments
  br label %block
block:
  call void %kernel(ptr %arguments)
  call void @simulator.wait(i64 0)
  br label %block
}}

define internal void @run_all_threads() {{
  %kernel = load ptr, ptr @kernel
  %arguments = load ptr, ptr @arguments
  %threads = load i64, ptr @ntid
  br label %thread
thread:
  call void %kernel(ptr %arguments)
  %tid = load i64, ptr @tid
  %next = call i64 @after(i64 %tid)
  store i64 %next, ptr @tid
  %more = icmp ult i64 %next, %threads
  br i1 %more, label %thread, label %block_done
block_done:
  call void @finish_block()
  br label %thread
}}

define internal i64 @first(i64 %count) {{
  %reverse = load i1, ptr @reverse
  %highest = sub i64 %count, 1
  %first = select i1 %reverse, i64 %highest, i64 0
  ret i64 %first
}}

define internal i64 @after(i64 %index) {{
  %reverse = load i1, ptr @reverse
  %step = select i1 %reverse, i64 -1, i64 1
  %next = add i64 %index, %step
  ret i64 %next
}}

define internal void @start_block(i64 %block) {{
  store i64 %block, ptr @ctaid
  %threads = load i64, ptr @ntid
  %tid = call i64 @first(i64 %threads)
  store i64 %tid, ptr @tid
  %nbytes = load i64, ptr @shared_bytes
  call void @llvm.memset.p0.i64(ptr @shared, i8 {NAN_BYTE}, i64 %nbytes, i1 false)
  call void @llvm.memset.p0.i64(ptr @pending_counts, i8 0, i64 %threads, i1 false)
  ret void
}}

; After the last block this does not return.
define internal void @finish_block() {{
  %block = load i64, ptr @ctaid
  %blocks = load i64, ptr @nctaid
  %next = call i64 @after(i64 %block)
  %more = icmp ult i64 %next, %blocks
  br i1 %more, label %continue, label %done
continue:
  call void @start_block(i64 %next)
  ret void
done:
  call void @stop(i64 0, i64 0, i64 0)
  unreachable
}}

; Abandons every fiber, and returns from @launch.
define internal void @stop(i64 %fault, i64 %site, i64 %detail) noinline cold {{
  %block = load i64, ptr @ctaid
  %thread = load i64, ptr @tid
  store i64 %fault, ptr @fault
  store i64 %block, ptr @report
  store i64 %thread, ptr getelementptr (i64, ptr @report, i64 1)
  store i64 %site, ptr getelementptr (i64, ptr @report, i64 2)
  store i64 %detail, ptr getelementptr (i64, ptr @report, i64 3)
  call void @switch(ptr @saved_stacks, ptr @host_stack)
  unreachable
}}

define internal void @require(i1 %holds, i64 %fault, i64 %site, i64 %detail) alwaysinline {{
  br i1 %holds, label %fine, label %broken
fine:
  ret void
broken:
  call void @stop(i64 %fault, i64 %site, i64 %detail)
  unreachable
}}
"""


_WAIT = f"""
; The first to arrive sets the event, and all the others must bring the same one.
define internal void @agree(ptr %agreed, i1 %is_first, i64 %event) {{
  %earlier = load i64, ptr %agreed
  %expected = select i1 %is_first, i64 %event, i64 %earlier
  store i64 %expected, ptr %agreed
  %same = icmp eq i64 %event, %expected
  call void @require(i1 %same, i64 {Fault.DIVERGED}, i64 %event, i64 %expected)
  ret void
}}

define void @simulator.wait(i64 %event) {{
entry:
  %tid = load i64, ptr @tid
  %bottom = call ptr @stack_bottom(i64 %tid)
  %stack = call ptr @llvm.stacksave.p0()
  %has_room = icmp ugt ptr %stack, %bottom
  call void @require(i1 %has_room, i64 {Fault.STACK_OVERFLOW}, i64 %event, i64 0)

  %threads = load i64, ptr @ntid
  %warp = and i64 %tid, -32
  %remaining = sub i64 %threads, %warp
  %lanes = call i64 @llvm.umin.i64(i64 %remaining, i64 32)
  %first_lane = call i64 @first(i64 %lanes)
  %first_of_warp = add i64 %warp, %first_lane
  %leads_warp = icmp eq i64 %tid, %first_of_warp
  call void @agree(ptr @warp_event, i1 %leads_warp, i64 %event)
  %neighbour = call i64 @after(i64 %tid)
  %next_lane = sub i64 %neighbour, %warp
  %more_lanes = icmp ult i64 %next_lane, %lanes
  br i1 %more_lanes, label %resume, label %warp_arrived
warp_arrived:
  %is_shuffle = icmp slt i64 %event, 0
  br i1 %is_shuffle, label %shuffled, label %warp_waits
shuffled:
  %bank = load i64, ptr @bank
  %other_bank = xor i64 %bank, 1
  store i64 %other_bank, ptr @bank
  br label %resume
warp_waits:
  %first_of_block = call i64 @first(i64 %threads)
  %leads_block = icmp eq i64 %first_of_warp, %first_of_block
  call void @agree(ptr @block_event, i1 %leads_block, i64 %event)
  %more_warps = icmp ult i64 %neighbour, %threads
  br i1 %more_warps, label %resume, label %block_arrived
block_arrived:
  %is_end = icmp eq i64 %event, 0
  br i1 %is_end, label %block_done, label %resume
block_done:
  call void @finish_block()
  br label %resume
resume:
  %next = phi i64 [%neighbour, %entry], [%first_of_warp, %shuffled], [%neighbour, %warp_waits],
                  [%first_of_block, %block_arrived], [%first_of_block, %block_done]
  store i64 %next, ptr @tid
  %save = getelementptr ptr, ptr @saved_stacks, i64 %tid
  %load = getelementptr ptr, ptr @saved_stacks, i64 %next
  call void @switch(ptr %save, ptr %load)
  ret void
}}
"""
