import array
import gc
import os
import pickle
import signal
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from launch import ROOT, WEFT, as_job, has_gpu, run, weft_run
from numpy.testing import assert_array_equal

import weft


@as_job(3)
def test_collectives():
    comm = weft.Communicator()
    rank = comm.rank
    assert (comm.size, comm.local_rank) == (3, rank)
    everyone = np.arange(18).reshape(3, 6)
    for dtype in (np.float16, np.float32, np.float64, np.int8, np.int32, np.uint64):
        mine = everyone[rank].astype(dtype)
        out = np.empty_like(mine)
        comm.all_reduce(mine, out)
        assert_array_equal(out, everyone.sum(0))
        comm.all_reduce(mine, out, op="max")
        assert_array_equal(out, everyone[2])
        comm.all_reduce(mine, out, scale=rank)
        assert_array_equal(out, everyone[1] + 2 * everyone[2])
        comm.reduce_scatter(mine, out[:2])
        assert_array_equal(out[:2], everyone.sum(0).reshape(3, 2)[rank])
        comm.reduce(mine, root=1, op="avg")
        assert_array_equal(mine, everyone[rank])

    for dtype in (np.float32, np.int16, np.complex128):  # Weft itself knows only the first
        mine = everyone[rank].astype(dtype)
        whole, out = np.zeros((3, 6), dtype), np.zeros(6, dtype)
        comm.gather(mine, whole if rank == 2 else None, root=2)
        assert_array_equal(whole, everyone * (rank == 2))
        comm.scatter(whole if rank == 2 else None, out, root=2)
        assert_array_equal(out, mine)
        comm.all_gather(mine, whole)
        assert_array_equal(whole, everyone)
        comm.all_gather(mine[: rank + 1], out, counts=[1, 2, 3])
        assert_array_equal(out, [0, 6, 7, 12, 13, 14])
        comm.all_to_all(mine, out)
        assert_array_equal(out, everyone[:, 2 * rank : 2 * rank + 2].ravel())
        parts = np.zeros((3, rank + 1), dtype)
        comm.all_to_all(mine, parts, counts=np.array([1, 2, 3]), out_counts=[rank + 1] * 3)
        assert_array_equal(parts, np.split(everyone, [1, 3], axis=1)[rank])
        comm.exchange([((rank + 1) % 3, mine)], [((rank - 1) % 3, out)])
        assert_array_equal(out, everyone[rank - 1])
        comm.broadcast(mine, root=1)
        assert_array_equal(mine, everyone[1])


@as_job(3)
def test_buffers_splits_and_plans():
    with weft.Communicator() as comm:
        text = bytearray(4)
        comm.broadcast(b"weft" if comm.rank == 0 else text, root=0)
        assert comm.rank == 0 or text == b"weft"
        numbers = array.array("d", [comm.rank])
        comm.all_reduce(numbers)
        assert numbers[0] == 3

        shared = np.from_dlpack(comm.allocate(1 << 20)).view(np.float32)
        shared[:] = comm.rank
        comm.all_reduce(shared)
        plan = comm.plan("all_reduce", shared)
        assert plan.algorithm in [
            candidate["name"]
            for candidate in weft.plan("all_reduce", 1 << 20, ranks=3, device="cpu")["candidates"]
        ]
        assert plan.predicted_us > 0
        assert weft.topology()["summary"]["hosts"] == 1

        pair = comm.split(None if comm.rank == 1 else 7, key=-comm.rank)
        assert (pair and (pair.rank, pair.size)) == [(1, 2), None, (0, 2)][comm.rank]
    assert (shared == 3).all()
    with pytest.raises(weft.InvalidArgumentError, match="closed"):
        comm.barrier()


@as_job(2)
def test_a_dropped_request_neither_blocks_nor_frees_its_array():
    with weft.Communicator() as comm:
        comm.send(np.full(1 << 20, comm.rank), 1 - comm.rank, async_op=True)
        gc.collect()
        received = np.full(1 << 20, -1)
        request = comm.recv(received, 1 - comm.rank, async_op=True)
    assert request.done()
    request.wait()
    assert (received == 1 - comm.rank).all()


@as_job(2)
def test_other_threads_run_during_a_wait():
    with weft.Communicator(timeout=20) as comm:
        word = np.zeros(1)
        if comm.rank == 0:
            threading.Timer(0.1, comm.send, (np.ones(1), 1)).start()
            comm.recv(word, 1)
        else:
            comm.recv(word, 0)
            comm.send(word, 0)
        assert word[0] == 1


def interrupt_soon():
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()


@as_job(2)
def test_ctrl_c_ends_a_wait():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    world = weft.Communicator(timeout=20)
    for wait in (lambda comm: comm.barrier(), lambda comm: comm.barrier(async_op=True).wait()):
        comm = world.split(0)
        if world.rank == 0:
            with pytest.raises(KeyboardInterrupt):
                interrupt_soon()
                wait(comm)
        world.barrier()
        with pytest.raises(weft.PeerLostError if world.rank else weft.AbortedError) as failure:
            comm.recv(np.zeros(1), 1 - world.rank)
        assert failure.value.culprit == 0
    if world.rank == 0:
        with pytest.raises(KeyboardInterrupt):
            interrupt_soon()
            weft.Communicator(timeout=20)
    world.barrier()


class SlowExit:
    """Keeps the interpreter in its shutdown for a while, and the communicator open."""

    def __init__(self, comm):
        self.comm = comm

    def __del__(self, sleep=time.sleep):
        sleep(0.3)


@as_job(2)
def test_a_process_may_end_while_a_daemon_thread_waits():
    comm = weft.Communicator(timeout=20)
    sys.slow_exit = SlowExit(comm)
    if comm.rank == 0:
        threading.Thread(target=comm.recv, args=(np.zeros(1), 1), daemon=True).start()
    time.sleep(0.1)


@as_job(2)
def test_a_signal_handler_that_returns_leaves_the_call_alone():
    with weft.Communicator(timeout=20) as comm, comm.split(0) as aside:
        word = np.zeros(1)
        if comm.rank == 0:
            signal.signal(signal.SIGINT, lambda *_: aside.send(word, 1))
            interrupt_soon()
        else:
            aside.recv(word, 0)
        comm.barrier()


@as_job(2)
def test_a_posted_receive_has_no_deadline_and_ends_with_its_communicator():
    with weft.Communicator(timeout=1000) as comm:
        comm.set_timeout(0.5)
        posted = comm.recv(np.zeros(1), 1 - comm.rank, async_op=True)
        comm.set_timeout(None)
        time.sleep(2)
        comm.barrier()
    with pytest.raises(weft.AbortedError, match="cancelled"):
        posted.wait()


@as_job(3)
def test_failures_carry_the_culprit():
    world = weft.Communicator()
    with pytest.raises(weft.MismatchError, match="count=3") as mismatch:
        world.split(0).all_reduce(np.zeros(3 if world.rank == 1 else 4))
    copy = pickle.loads(pickle.dumps(mismatch.value))
    assert (type(copy), copy.culprit, str(copy)) == (weft.MismatchError, 1, str(mismatch.value))

    impatient = weft.Communicator(timeout=1.5)
    if world.rank != 2:
        request = impatient.barrier(async_op=True)
        for ask in (request.wait, request.wait, impatient.check):
            with pytest.raises(weft.PeerTimeoutError) as timeout:
                ask()
            assert timeout.value.culprit == 2
            assert str(timeout.value).startswith(f"{ask.__qualname__}: ")
    world.barrier()

    if world.rank == 0:
        return world.close()
    with pytest.raises(weft.PeerLostError) as loss:
        world.barrier()
    assert loss.value.culprit == 0


@as_job(2)
def test_an_error_names_the_call_that_the_program_made():
    def message_of(call):
        with pytest.raises(weft.Error) as failure:
            call()
        return str(failure.value)

    comm = weft.Communicator(name="a weft_init.py")
    values, peer = np.zeros(2), 1 - comm.rank
    if comm.rank == 0:
        comm.abort()
    cause = message_of(lambda: comm.recv(values, peer))
    assert "rank 0" in cause and "called abort()" in cause and "'a weft_init.py'" in cause
    calls = {
        "Communicator.all_reduce": lambda: comm.all_reduce(values),
        "Communicator.all_gather": lambda: comm.all_gather(values, np.zeros(4), counts=[2, 2]),
        "Communicator.send": lambda: comm.send(values, peer),
        "Communicator.moe_route": lambda: comm.moe_route(np.array([[0]]), 2),
        "Communicator.allocate": lambda: comm.allocate(8),
        "Communicator.check": comm.check,
        "Communicator": lambda: weft.Communicator(algorithm="none such"),
    }
    for name, call in calls.items():
        assert message_of(call).startswith(f"{name}: ")


@as_job(2)
def test_an_exit_does_not_wait_for_a_receive_that_nobody_will_answer():
    comm = weft.Communicator()
    comm.barrier()
    comm.recv(np.zeros(1), 1 - comm.rank, async_op=True)


@as_job(3, options=["--keep-going"])
def test_survivors_go_on():
    comm = weft.Communicator()
    comm.barrier()
    if comm.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(weft.PeerLostError):
        comm.barrier()
    survivors = comm.shrink()
    survivors.comm.all_reduce(total := np.array([comm.rank]))
    assert (survivors.old_ranks, survivors.host_calls, survivors.cuda_calls, total[0]) == ([0, 2], 1, 0, 2)


def read_only():
    values = np.zeros(4)
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda comm: comm.all_reduce(np.zeros(8)[::2]), "strided"),
        (lambda comm: comm.all_reduce(np.zeros((2, 3)).T), "transposed"),
        (lambda comm: comm.all_reduce(memoryview(bytearray(8))[::2]), "strided"),
        (lambda comm: comm.all_reduce(read_only()), "the array is read-only"),
        (lambda comm: comm.all_gather(read_only(), read_only()), "out is read-only"),
        (lambda comm: comm.recv(b"1234", 0), "read-only"),
        (lambda comm: comm.all_reduce([1.0]), "is a list"),
        (lambda comm: comm.all_reduce(None), "is a NoneType"),
        (lambda comm: comm.all_reduce(np.zeros(2, ">f4")), "byte order"),
        (lambda comm: comm.all_reduce(np.array(["a"])), "array of numbers"),
        (lambda comm: comm.all_reduce(np.zeros(2, bool)), "bool, which cannot be reduced"),
        (
            lambda comm: comm.all_reduce(np.zeros(2), np.zeros(2, "f4")),
            "float32, but the array holds float64",
        ),
        (lambda comm: comm.all_reduce(np.zeros(2), np.zeros(3)), "out has 3 elements, but must have 2"),
        (lambda comm: comm.all_reduce(np.zeros(2), op="mean"), "'mean' is not one of sum, "),
        (lambda comm: comm.all_reduce(np.zeros(2), op="max", scale=2), "only a sum"),
        (lambda comm: comm.all_reduce(np.zeros(2), stream=0), "host memory"),
        (lambda comm: comm.barrier(stream=-1), "CUDA stream"),
        (lambda comm: comm.gather(np.zeros(2), root=0), "out is a NoneType"),
        (lambda comm: comm.broadcast(np.zeros(2), root=1), "the root is 1"),
        (lambda comm: comm.all_gather(np.zeros(2), np.zeros(2), counts=[1, 1]), "2 counts for 1 ranks"),
        (lambda comm: comm.all_gather(np.zeros(2), np.zeros(2), counts=[-2]), "cannot be -2"),
        (lambda comm: comm.all_to_all(np.zeros(2), np.zeros(2), counts=[2]), "both"),
    ],
)
def test_unsuitable_arguments_leave_the_communicator_usable(call, message):
    with weft.Communicator() as comm:
        with pytest.raises(weft.InvalidArgumentError, match=message):
            call(comm)
        out = np.ones(4)
        comm.all_reduce(read_only(), out)
        assert not out.any()


def test_queries_about_a_preset():
    assert weft.topology(preset="dgx-h100", hosts=2)["summary"]["gpus"] == 16
    plan = weft.plan("reduce_scatter", 1 << 30, preset="dgx-h100", ranks=64, dtype="bfloat16")
    assert plan["chosen"] in [candidate["name"] for candidate in plan["candidates"]]
    with pytest.raises(weft.InvalidArgumentError, match="--odd; name"):
        weft.topology("--odd; name")


def test_the_package_needs_no_other():
    code = "import sys, weft; assert not {'torch', 'numpy'} & set(sys.modules); print(weft.__version__)"
    assert run(sys.executable, "-c", code).stdout.strip() in run(WEFT, "--version").stdout


def test_a_missing_library_comes_with_its_command():
    failure = ImportError("libhwloc.so.15: cannot open shared object file: No such file or directory")
    assert "apt-get install libhwloc-dev" in str(weft._dependencies.explain(failure))


def test_the_example():
    assert weft_run(3, ROOT / "examples/fit_a_line.py").stdout.strip().endswith("y = 3.00x + 1.00")


@as_job(2)
def test_tokens_go_to_their_experts_and_back():
    comm = weft.Communicator()
    x = np.arange(9, dtype=np.float32).reshape(3, 3) + 100 * comm.rank
    routing = comm.moe_route(np.array([[3, 0], [1, -1], [0, 1]]), 4)
    assert routing.counts.tolist() == [[4, 4], [0, 2]][comm.rank]
    rows = np.empty((routing.rows, 3), np.float32)
    comm.moe_dispatch(x, rows, routing, async_op=True).wait()
    assert rows[:, 0].tolist() == [[0, 6, 100, 106, 3, 6, 103, 106], [0, 100]][comm.rank]
    out = np.empty_like(x)
    comm.moe_combine(rows, out, routing, weights=np.array([[1, 2], [4, 8], [16, 32]], np.float32))
    assert_array_equal(out, x * [[3], [4], [48]])

    bits, scales = np.empty(rows.shape, np.uint8), np.empty((routing.rows, 1), np.float32)
    comm.moe_dispatch(x, bits, routing, fp8=True, out_scales=scales)
    assert_array_equal(scales, rows[:, 2:] / np.float32(448))
    with pytest.raises(weft.InvalidArgumentError, match="out has 3 elements"):
        comm.moe_dispatch(x, rows[:1], routing)
    with pytest.raises(weft.InvalidArgumentError, match="weights must hold float32"):
        comm.moe_combine(rows, out, routing, weights=np.ones((3, 2)))
    with pytest.raises(weft.RoutingError, match="token 0 to expert 4") as caught:
        comm.moe_route(np.array([[3 + comm.rank]], np.int32), 4)
    assert caught.value.culprit == 1


@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
@as_job(2)
def test_cuda_arrays():
    import torch

    comm = weft.Communicator()
    device = comm.local_rank % torch.cuda.device_count()
    torch.cuda.set_device(device)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)  # on any other stream, the call would overtake the fill
        tensor = torch.full((1000,), comm.rank + 1, device="cuda", dtype=torch.bfloat16)
        comm.all_reduce(tensor)
        assert tensor.eq(3).all()
        with pytest.raises(weft.InvalidArgumentError, match="out is on the CPU, but the array is on cuda:"):
            comm.all_reduce(tensor, tensor.cpu())

    shared = torch.from_dlpack(comm.allocate(1 << 24, device=device)).view(torch.int32).fill_(2)
    other = torch.cuda.Stream()
    comm.all_reduce(shared, stream=other)
    other.synchronize()
    assert shared.eq(4).all()

    try:
        import cupy
    except ImportError:
        return comm.close()
    with cupy.cuda.Device(device), cupy.cuda.Stream(non_blocking=True):
        received = cupy.zeros(5)
        comm.exchange([(1 - comm.rank, cupy.full(5, float(comm.rank)))], [(1 - comm.rank, received)])
        assert bool((received == 1 - comm.rank).all())
    comm.check()
    comm.close()


@as_job(1)
def test_looking_at_the_stack_keeps_nothing_alive():
    def work():
        values = np.zeros(1)
        time.sleep(1.2)
        return weakref.ref(values)

    gc.disable()
    with weft.Communicator():
        assert work()() is None
