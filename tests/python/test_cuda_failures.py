"""A failed CUDA call ends the process before anything uses its output, unless the user chose otherwise."""

import os
import signal
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from launch import HERE, weft_run
from ranks import needs_gpu

import weft
import weft.torch

without_mps = pytest.mark.skipif(
    "CUDA_MPS_PIPE_DIRECTORY" in os.environ, reason="under MPS, a kill disturbs the other clients"
)


def play(scenario, *arguments, **env):
    code = f"import {__name__} as tests; tests.{scenario.__name__}(*{arguments!r})"
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    weft.torch.options()  # compiles the backend, outside the job's time
    return weft_run(2, "-c", code, options=["--keep-going"], env={"PYTHONPATH": path, **env}, check=False)


def use_gpu(path="kernels"):
    rank = os.environ["RANK"]
    if path == "nccl":  # NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts
        os.environ.update(WEFT_HOST_ID=rank, NCCL_HOSTID=rank, WEFT_ALGORITHM="nccl")
        os.environ.update(NCCL_SOCKET_IFNAME="lo", UCX_NET_DEVICES="lo")
    torch.cuda.set_device(int(rank) % torch.cuda.device_count())


def die_as_rank_1():
    if os.environ["RANK"] == "1":
        time.sleep(1)  # the other rank's call is under way by then
        os.kill(os.getpid(), signal.SIGKILL)


def expect_exit(result, words="rank 1"):
    assert result.returncode != 0
    assert "went on" not in result.stdout, result.stdout
    verdicts = [line for line in result.stderr.splitlines() if line.startswith("weft: error: ")]
    assert verdicts and words in verdicts[0], result.stderr
    assert "WEFT_ON_FAILURE=raise" in result.stderr


def train(path, checkpoint):
    use_gpu(path)
    dist.init_process_group("weft")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 32).cuda())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    try:
        for step in range(4):
            loss = model(torch.randn(4, 32, device="cuda")).sum()
            if step == 3:
                die_as_rank_1()
            loss.backward()
            optimizer.step()
            if dist.get_rank() == 0:
                torch.save({"step": step, "weight": model.module.weight.cpu()}, checkpoint)
    finally:
        print("went on")


@needs_gpu
@without_mps
@pytest.mark.parametrize("path", ["kernels", "nccl"])
def test_the_last_good_checkpoint_and_the_records_stay(path, tmp_path):
    checkpoint = tmp_path / "checkpoint"
    expect_exit(play(train, path, str(checkpoint), WEFT_JOBS_DIR=str(tmp_path / "jobs")))
    saved = torch.load(checkpoint)
    assert saved["step"] == 2 and saved["weight"].isfinite().all()
    records = [file for file in (tmp_path / "jobs").rglob("*.json") if "signal 9" in file.read_text()]
    assert records


def replay(path):
    use_gpu(path)
    dist.init_process_group("weft")
    count = torch.ones(1, dtype=torch.int64, device="cuda")
    dist.all_reduce(count)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        dist.all_reduce(count)
    graph.replay()
    assert count.item() == 4
    die_as_rank_1()
    for _ in range(3000):  # more than CUDA queues
        graph.replay()
    print("went on", count.item())


@needs_gpu
@without_mps
@pytest.mark.parametrize("path", ["kernels", "nccl"])
def test_replays_end_too(path):
    expect_exit(play(replay, path))


def mismatch(path):
    use_gpu(path)
    dist.init_process_group("weft", timeout=timedelta(seconds=30))
    dist.all_reduce(torch.ones(4, device="cuda"), [dist.ReduceOp.SUM, dist.ReduceOp.MAX][dist.get_rank()])
    dist.destroy_process_group()
    print("went on")


@needs_gpu
@without_mps
@pytest.mark.parametrize("path", ["kernels", "nccl"])
def test_a_mismatch_in_the_last_call_is_no_success(path):
    expect_exit(play(mismatch, path), "mismatch")


def sum_with_the_package(on_failure):
    use_gpu()
    comm = weft.Communicator(on_failure=on_failure)
    count = torch.ones(1, dtype=torch.int32, device="cuda")
    comm.all_reduce(count)
    assert count.item() == 2
    die_as_rank_1()
    comm.all_reduce(count)
    print("went on", count.item())
    with pytest.raises(weft.PeerLostError):
        comm.check()
    print("raised")


@needs_gpu
@without_mps
def test_the_package_exits_unless_it_is_told_to_raise():
    expect_exit(play(sum_with_the_package, None))
    expect_exit(play(sum_with_the_package, "exit", WEFT_ON_FAILURE="raise"))
    assert "raised" in play(sum_with_the_package, "raise").stdout
    assert "raised" in play(sum_with_the_package, None, WEFT_ON_FAILURE="raise").stdout


def abort_alone():
    use_gpu()
    with weft.Communicator() as comm, weft.Communicator() as other:
        comm.prepare(torch.cuda.current_device())
        if comm.rank == 0:
            comm.all_reduce(torch.ones(4, device="cuda"))
            comm.abort()
            torch.cuda.synchronize()
            with pytest.raises(weft.AbortedError):
                comm.check()
        other.barrier()


@needs_gpu
def test_a_ranks_own_abort_still_raises():
    result = play(abort_alone)
    assert result.returncode == 0, result.stderr


def test_on_failure_has_two_values():
    for make in weft.Communicator, weft.torch.options:
        with pytest.raises(weft.InvalidArgumentError, match="'exit' or 'raise'"):
            make(on_failure="ignore")
