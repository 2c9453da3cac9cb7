"""The simulator shows the faults that a card would hide or die of."""

import numpy as np
import pytest

from codegen.backend import OutOfMemory
from codegen.ptx.device import DeviceError, Launch
from codegen.ptx.simulator import SimulatedDevice
from codegen.ptx.simulator.fibers import context_switch
from codegen.ptx.simulator.memory import AddressMap
from tests.support.gpu_kernels import (
    ADD,
    ASYNC_COPIES,
    AWAIT_COPIES,
    BARRIER,
    BROADCAST,
    STAGE,
    kernel_text,
    load,
    play,
    run,
    to_device,
    to_host,
)

VALUES = np.arange(1, 129, dtype=np.float32)
SHUFFLE = "call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %tid, i32 1, i32 31)"


@pytest.fixture(params=[False, True], ids=["forward", "reverse"])
def simulator(request):
    return SimulatedDevice(reverse=request.param)


def test_fresh_memory_holds_nan():
    device = SimulatedDevice()
    for dtype in np.float32, np.float64:
        assert np.isnan(to_host(device, device.allocate(1000), dtype)).all()
        assert np.isnan(device.allocate_pinned(1000).array.view(dtype)).all()


@pytest.mark.parametrize("barrier", ["", BARRIER])
def test_each_block_finds_nan_in_shared_memory(simulator, barrier):
    text = kernel_text(f"""
      %old = load float, ptr addrspace(3) %slot
      {barrier}
      store float 1.0, ptr addrspace(3) %slot
      %is_nan = fcmp uno float %old, 0.0
      %flag = uitofp i1 %is_nan to float
      store float %flag, ptr addrspace(1) %to
    """)
    np.testing.assert_array_equal(run(simulator, text, VALUES, 4, 32, 128), 1)


@pytest.mark.parametrize("chosen", [0, 63])
def test_removing_a_barrier_shows_in_one_of_the_two_orders(simulator, chosen):
    expected = np.repeat(VALUES[chosen::64], 64)
    np.testing.assert_array_equal(run(simulator, BROADCAST, VALUES, 2, 64, 256, chosen), expected)
    racy = run(simulator, BROADCAST.replace(BARRIER, ""), VALUES, 2, 64, 256, chosen)
    writer_runs_first = chosen == (63 if simulator.reverse else 0)
    assert np.array_equal(racy, expected) == writer_runs_first


def test_a_shuffle_does_not_stand_for_a_barrier_between_warps(simulator):
    chosen = 0 if simulator.reverse else 63
    racy = run(simulator, BROADCAST.replace(BARRIER, SHUFFLE.replace("%tid", "0")), VALUES, 2, 64, 256, chosen)
    assert np.isnan(racy).sum() == 64


def test_blocks_and_the_launches_of_a_level_run_in_the_chosen_order(simulator):
    kernel = load(simulator, kernel_text("%v = add i32 %block, %n\n store i32 %v, ptr addrspace(1) %target"))
    memory = simulator.allocate(4)
    play(simulator, simulator.record([[Launch(kernel, 5, 1, 0, (memory.address, 0, number)) for number in (10, 20)]]))
    assert to_host(simulator, memory) == (10 if simulator.reverse else 24)


def test_an_asynchronous_copy_is_nan_until_the_wait(simulator):
    assert np.isnan(run(simulator, STAGE.replace(AWAIT_COPIES, ""), VALUES, 2, 64, 256, 16)).all()


@pytest.mark.parametrize(
    ("some", "others", "count"),
    [
        (BARRIER, "", 1),
        (BARRIER, "", 32),
        ("", BARRIER, 32),
        (BARRIER, BARRIER, 32),
        (SHUFFLE, "", 40),
        (SHUFFLE, BARRIER, 5),
    ],
)
def test_an_event_that_only_some_threads_reach_is_reported(simulator, some, others, count):
    text = kernel_text(f"""
      %low = icmp slt i32 %tid, %n
      br i1 %low, label %some, label %others
    some:
      {some}
      ret void
    others:
      {others}
    """)
    with pytest.raises(DeviceError, match="Kernel main, block ., thread .*only some threads"):
        run(simulator, text, VALUES, 2, 64, number=count)
    np.testing.assert_array_equal(run(simulator, BROADCAST, VALUES, 1, 128, 512, 3), VALUES[3])


@pytest.mark.parametrize(("shuffle", "threads"), [(SHUFFLE, 40), (SHUFFLE.replace("-1", "255"), 32)])
def test_a_shuffle_needs_a_whole_warp(simulator, shuffle, threads):
    with pytest.raises(DeviceError, match="whole warp"):
        run(simulator, kernel_text(shuffle), VALUES, 1, threads)


def access_text(space, access):
    """A kernel that makes one access at byte `number` of the target, or of shared memory."""
    pointer = "ptr" if space.startswith("generic") else "ptr addrspace(3)" if space == "shared" else "ptr addrspace(1)"
    base = "ptr addrspace(3) @shared" if space.endswith("shared") else "ptr addrspace(1) %target"
    return kernel_text(f"""
      %base = {"addrspacecast" if pointer == "ptr" else "bitcast"} {base} to {pointer}
      %at = getelementptr i8, {pointer} %base, i64 %number
      {access.format(f"{pointer} %at")}
    """)


@pytest.mark.parametrize("space", ["global", "shared", "generic global", "generic shared"])
@pytest.mark.parametrize(
    ("access", "last_offset", "bad_offsets"),
    [
        ("%x = load <4 x float>, {}", 384, {8: "misaligned", 400: "outside"}),
        ("store <2 x double> <double 1.0, double 2.0>, {}, align 8", 392, {4: "misaligned", 400: "outside"}),
        ("%x = load ptr addrspace(1), {}", 400, {4: "misaligned", 408: "outside"}),
        ("store i8 1, {}", 407, {408: "outside", -1: "outside", 1 << 40: "outside", -1 << 62: "outside"}),
    ],
)
def test_every_access_is_checked(space, access, last_offset, bad_offsets):
    device = SimulatedDevice()
    kernel, memory = load(device, access_text(space, access)), device.allocate(408)
    for offset in 0, last_offset:
        play(device, device.record([[Launch(kernel, 1, 1, 408, (memory.address, 0, offset))]]))
    for offset, problem in bad_offsets.items():
        with pytest.raises(DeviceError, match=rf"{problem}.*\n.*(load|store) .* %at"):
            play(device, device.record([[Launch(kernel, 1, 1, 408, (memory.address, 0, offset))]]))


def test_an_asynchronous_copy_is_checked(simulator):
    copy = "call void @llvm.nvvm.cp.async.cg.shared.global.16(ptr addrspace(3) @shared, ptr addrspace(1) %from)"
    with pytest.raises(DeviceError, match="thread 1: misaligned"):
        run(simulator, kernel_text(copy, ASYNC_COPIES), VALUES, 1, 2, 16)


def test_each_thread_keeps_its_own_locals_across_a_barrier(simulator):
    text = kernel_text(f"""
      %locals = alloca [1000 x float]
      %local = getelementptr float, ptr %locals, i32 %tid
      %x = load float, ptr addrspace(1) %from
      store float %x, ptr %local
      {BARRIER}
      %y = load float, ptr %local
      %product = fmul float %x, %y
      store float %product, ptr addrspace(1) %to
    """)
    np.testing.assert_array_equal(run(simulator, text, VALUES, 2, 64), VALUES**2)


def test_freed_memory_is_out_of_bounds(simulator):
    memory = to_device(simulator, VALUES)
    replay = simulator.record([[Launch(load(simulator, ADD), 1, 1, 0, (memory.address, memory.address, 1))]])
    play(simulator, replay)
    del memory
    with pytest.raises(DeviceError, match="outside every allocation"):
        play(simulator, replay)


def test_a_transfer_stays_inside_one_allocation():
    device = SimulatedDevice()
    memory = device.allocate(VALUES.nbytes)
    for address in memory.address + 1, memory.address - 1, 0, -8:
        with pytest.raises(DeviceError, match="outside every allocation"):
            device.upload(address, VALUES)
        with pytest.raises(DeviceError, match="outside every allocation"):
            device.download(VALUES.copy(), address)


def test_an_allocation_may_span_two_regions_of_the_address_map():
    addresses, start = AddressMap(), (5 << 30) - 512
    addresses.add(start, 1000)
    addresses.require(start, 1000)
    with pytest.raises(DeviceError):
        addresses.require(start, 1001)


def test_collected_memory_returns_to_the_capacity():
    device = SimulatedDevice()
    device.capacity = 1000
    cycle = [device.allocate(600)]
    cycle.append(cycle)
    with pytest.raises(OutOfMemory):
        device.allocate(401)
    assert device.allocated == 600
    del cycle
    assert device.allocate(1000).nbytes == 1000
    assert device.allocated == 0


@pytest.mark.parametrize("triple", ["x86_64-pc-windows-msvc", "powerpc64le-unknown-linux-gnu"])
def test_hosts_without_a_context_switch_are_refused(triple):
    with pytest.raises(DeviceError, match=triple):
        context_switch(triple)
