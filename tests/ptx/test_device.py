"""What a card and the simulator both promise."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from codegen.backend import OutOfMemory
from codegen.ptx.assembly import UnsupportedModule
from codegen.ptx.device import DeviceError, Launch
from tests.support.gpu_kernels import ADD, BARRIER, BROADCAST, STAGE, kernel_text, load, play, run, to_device, to_host


def numbers(count):
    return np.random.default_rng(count).integers(0, 1 << 20, count, np.int32)


def test_the_figures_describe_a_gpu(device):
    assert device.name.isprintable() and device.name == device.name.strip() != ""
    assert int(device.architecture.removeprefix("sm_")) >= 50
    assert device.multiprocessors >= 1
    assert device.shared_bytes_per_block >= 48 * 1024


@pytest.mark.parametrize(
    "array",
    [
        np.array(2.5),
        np.zeros((0, 3)),
        np.array([True, False, True]),
        np.arange(24.0).reshape(4, 6).T[::2],
        np.broadcast_to(np.int16(7), (5, 3)),
        numbers(1_000_003),
    ],
    ids=["scalar", "empty", "bool", "strided", "read-only", "large"],
)
def test_an_array_comes_back_unchanged(device, array):
    memory = to_device(device, array)
    assert memory.address % 256 == 0
    np.testing.assert_array_equal(to_host(device, memory, array.dtype), array.ravel(), strict=True)


def test_a_download_refuses_an_array_that_it_cannot_fill(device):
    memory = device.allocate(64)
    for array in np.zeros(8)[::2], np.frombuffer(bytes(64)):
        with pytest.raises(ValueError, match="writable C-contiguous"):
            device.download(array, memory.address)


@pytest.mark.parametrize("pinned", [False, True])
def test_an_array_may_be_reused_as_soon_as_it_is_uploaded(device, pinned):
    values = numbers(1 << 22)
    array = device.allocate_pinned(values.nbytes).array.view(np.int32) if pinned else np.empty_like(values)
    array[:] = values
    memory = to_device(device, array)
    array[-1000:] = -1
    array[:] = -1
    device.download(array, memory.address)
    np.testing.assert_array_equal(array, values)


def test_kernels_read_and_write_pinned_memory_anew_on_each_run(device):
    source, target = device.allocate_pinned(256), device.allocate_pinned(256)
    replay = device.record([[Launch(load(device, ADD), 2, 32, 0, (target.address, source.address, -3))]])
    for step in range(3):
        source.array.view(np.int32)[:] = numbers(64) + step
        play(device, replay)
        np.testing.assert_array_equal(target.array.view(np.int32), numbers(64) + step - 3)


def test_a_view_keeps_pinned_memory_alive(device):
    memory = device.allocate_pinned(100)
    array = memory.array
    view, owners = array[20:].view(np.int32), [weakref.ref(memory), weakref.ref(array)]
    del memory, array
    assert all(owner() is not None for owner in owners)
    del view
    assert all(owner() is None for owner in owners)


def test_every_thread_knows_its_place_and_gets_all_64_bits(device):
    text = kernel_text("""
      %blocks = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
      %high = lshr i64 %number, 32
      %high32 = trunc i64 %high to i32
      %a = insertelement <4 x i32> poison, i32 %tid, i32 0
      %b = insertelement <4 x i32> %a, i32 %block, i32 1
      %c = insertelement <4 x i32> %b, i32 %blocks, i32 2
      %d = insertelement <4 x i32> %c, i32 %high32, i32 3
      %row = getelementptr <4 x i32>, ptr addrspace(1) %target, i32 %i
      store <4 x i32> %d, ptr addrspace(1) %row, align 16
    """)
    actual = run(device, text, numbers(5 * 37 * 4), 5, 37, number=-9 << 32)
    assert actual.reshape(-1, 4).tolist() == [[tid, block, 5, -9] for block in range(5) for tid in range(37)]


@pytest.mark.parametrize("threads", [1, 33, 256, 1024])
def test_a_barrier_in_a_called_function_publishes_shared_memory(device, threads):
    values = numbers(3 * threads)
    actual = run(device, BROADCAST, values, 3, threads, 4 * threads, threads // 2)
    np.testing.assert_array_equal(actual, np.repeat(values[threads // 2 :: threads], threads))


def test_a_kernel_may_use_all_the_shared_memory(device):
    text = kernel_text(f"""
      %x = load i32, ptr addrspace(1) %from
      %far = getelementptr i32, ptr addrspace(3) %slot, i32 %n
      %generic = addrspacecast ptr addrspace(3) %far to ptr
      store i32 %x, ptr %generic
      {BARRIER}
      %first = getelementptr i32, ptr addrspace(3) @shared, i32 %n
      %y = load i32, ptr addrspace(3) %first
      store i32 %y, ptr addrspace(1) %to
    """)
    limit = device.shared_bytes_per_block
    np.testing.assert_array_equal(run(device, text, numbers(64), 1, 64, limit, limit // 4 - 64), numbers(64)[0])


@pytest.mark.parametrize(
    ("mode", "operand", "bounds", "source_lane"),
    [
        ("bfly", 5, 31, lambda lane: lane ^ 5),
        ("up", 3, 0, lambda lane: lane - 3 if lane >= 3 else lane),
        ("down", 3, 31, lambda lane: lane + 3 if lane < 29 else lane),
        ("idx", 39, 31, lambda lane: 7),
        ("idx", 2, 24 << 8 | 31, lambda lane: lane // 8 * 8 + 2),
        ("up", 1, 24 << 8, lambda lane: lane - 1 if lane % 8 else lane),
    ],
)
def test_two_shuffles_in_a_row(device, mode, operand, bounds, source_lane):
    text = kernel_text(f"""
      %x = load i32, ptr addrspace(1) %from
      %y = call i32 @llvm.nvvm.shfl.sync.{mode}.i32(i32 -1, i32 %x, i32 %n, i32 {bounds})
      %z = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %y, i32 16, i32 31)
      store i32 %z, ptr addrspace(1) %to
    """)
    expected = numbers(192).reshape(6, 32)[:, [source_lane(lane ^ 16) for lane in range(32)]]
    np.testing.assert_array_equal(run(device, text, numbers(192), 2, 96, number=operand), expected.ravel())


def test_one_warp_may_vote_while_the_others_wait_at_a_barrier(device):
    text = kernel_text(f"""
      %x = load i32, ptr addrspace(1) %from
      %warp = lshr i32 %tid, 5
      %votes = icmp eq i32 %warp, 1
      br i1 %votes, label %vote, label %meet
    vote:
      %odd = trunc i32 %x to i1
      %ballot = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %odd)
      store i32 %ballot, ptr addrspace(3) %slot
      br label %meet
    meet:
      {BARRIER}
      %result = load i32, ptr addrspace(3) getelementptr (i32, ptr addrspace(3) @shared, i32 40)
      store i32 %result, ptr addrspace(1) %to
    """)
    expected = sum(int(value) % 2 << lane for lane, value in enumerate(numbers(96)[32:64]))
    np.testing.assert_array_equal(run(device, text, numbers(96), 1, 96, 384).view(np.uint32), expected)


def test_asynchronous_copies_arrive_by_the_wait(device):
    if int(device.architecture.removeprefix("sm_")) < 80:
        pytest.skip("cp.async needs sm_80")
    np.testing.assert_array_equal(run(device, STAGE, numbers(1200), 2, 600, 2400, 150), numbers(1200))


@pytest.mark.parametrize("width", [1, 3, 12])
def test_each_level_sees_all_of_the_one_before(device, width):
    add, values = load(device, ADD), numbers(width * 4096)
    here, there = to_device(device, values), device.allocate(values.nbytes)

    def rotate(target, source):
        rows = [(target.address + (row + 1) % width * 16384, source.address + row * 16384) for row in range(width)]
        return [Launch(add, 16, 256, 0, (*addresses, 1)) for addresses in rows]

    replay = device.record([rotate(there, here), [], rotate(here, there)])
    before = device.launches
    replay.start()
    replay.start()
    device.synchronize()
    assert device.launches - before == 4 * width
    np.testing.assert_array_equal(to_host(device, here), np.roll(values, 4 * 4096) + 4)


def test_an_empty_replay_launches_nothing(device):
    before = device.launches
    play(device, device.record([]))
    play(device, device.record([[]]))
    assert device.launches == before


def test_a_replay_keeps_its_kernels_alive(device):
    memory = to_device(device, numbers(32))
    text = ADD + "define ptx_kernel void @idle() {\n  ret void\n}"
    add, idle = device.load(text, ["main", "idle"]).values()
    replay = device.record([[Launch(add, 1, 32, 0, (memory.address, memory.address, 1)), Launch(idle, 1, 1, 0, ())]])
    del add, idle
    gc.collect()
    play(device, replay)
    np.testing.assert_array_equal(to_host(device, memory), numbers(32) + 1)


def test_launches_beyond_the_limits_are_refused(device):
    free, bounded = load(device, ADD), load(device, kernel_text("", attributes='"nvvm.maxntid"="128"'))
    for launch, message in [
        (Launch(free, 0, 32, 0, (0, 0, 0)), "blocks, not 0"),
        (Launch(free, 2**31, 32, 0, (0, 0, 0)), "blocks, not 2147483648"),
        (Launch(free, 1, 1025, 0, (0, 0, 0)), "1 to 1024 threads"),
        (Launch(bounded, 1, 129, 0, (0, 0, 0)), "1 to 128 threads"),
        (Launch(free, 1, 32, device.shared_bytes_per_block + 1, (0, 0, 0)), "shared memory"),
        (Launch(free, 1, 32, 0, (0, 0)), "3 arguments, not 2"),
    ]:
        with pytest.raises(DeviceError, match=message):
            device.record([[launch]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("define void @main() {\n  ret void\n}", "no kernel named 'main'"),
        ("define ptx_kernel void @main(i32 %n) {\n  ret void\n}", "all i64"),
        (ADD + "declare float @llvm.exp.f32(float)", "llvm.exp.f32"),
    ],
    ids=["not a kernel", "narrow parameter", "no lowering"],
)
def test_an_unusable_module_is_refused(device, text, message):
    with pytest.raises(UnsupportedModule, match=message):
        load(device, text)


@pytest.mark.parametrize("nbytes", [1 << 50, 1 << 70])
@pytest.mark.parametrize("method", ["allocate", "allocate_pinned"])
def test_running_out_of_memory_leaves_the_device_usable(device, method, nbytes):
    with pytest.raises(OutOfMemory, match=f"{nbytes:,} bytes"):
        getattr(device, method)(nbytes)
    np.testing.assert_array_equal(run(device, ADD, numbers(32), 1, 32, number=1), numbers(32) + 1)


def test_threads_share_a_device(device):
    def work(chosen):
        return run(device, BROADCAST, numbers(6400), 100, 64, 256, chosen)

    with ThreadPoolExecutor(4) as pool:
        for chosen, actual in enumerate(pool.map(work, range(8))):
            np.testing.assert_array_equal(actual, np.repeat(numbers(6400)[chosen::64], 64))
