"""PyTorch's own tests of a backend, torch.testing._internal.distributed.distributed_test.

Many of them are reserved for "gloo", "nccl" or "mpi" by name. Those gates are lifted, and EXCLUDED stands in.
"""

import functools
import os
import re
import unittest
from unittest import mock

import pytest
import torch
from launch import has_gpu
from ranks import Ranks, replacing

RANKS = 4

EXCLUDED = {
    "barrier_timeout": "it expects Gloo's wording of a timeout",
    "ddp_logging_data": "PyTorch logs every plug-in's name as 'custom'",
    "nccl_high_priority_stream|mixed_backend_err": "it makes NCCL groups",
    "SyncBatchNorm_process_group": "it needs torchvision, and does not communicate",
}
CUDA_COLLECTIVES = "_cuda|_nccl$|send_recv_nccl|coalescing_manager|irecv_op_err"
# What runs by default: one test of each kind. `-m ''` runs them all.
SAMPLE = (
    "test_(all_gather_coalesced_complex|all_gather_object_subgroup|all_reduce_coalesced_sum|all_to_all|all_reduce_group_max"
    "|batch_isend_irecv_gloo_tags|broadcast|gather|get_future|reduce_sum|scatter|send_recv_torch_profiler"
    "|DistributedDataParallelCPU|send_recv_any_source|sparse_all_reduce_sum|monitored_barrier_wait_all_ranks)"
)


def wrapped(gpu):
    return gpu % max(torch.cuda.device_count(), 1) if isinstance(gpu, int) else gpu


@functools.cache
def suite():
    from torch.testing._internal import common_distributed, common_utils

    needs_a_gpu_a_rank = common_distributed.skip_if_no_gpu

    def needs_any_gpu(test):
        return test if has_gpu() and re.search(CUDA_COLLECTIVES, test.__name__) else needs_a_gpu_a_rank(test)

    def gpu_of_each_rank(ranks, _backend):
        return {rank: [wrapped(rank)] for rank in range(ranks)}

    def no_gate(*_):
        return lambda test: test

    for feature in common_distributed.DistTestCases.backend_feature.values():
        feature.add("weft")
    with (
        mock.patch.dict(os.environ, BACKEND="weft", WORLD_SIZE=str(RANKS)),
        mock.patch.object(common_utils, "skip_but_pass_in_sandcastle_if", no_gate),
        mock.patch.multiple(
            common_distributed,
            skip_if_no_gpu=needs_any_gpu,
            init_multigpu_helper=gpu_of_each_rank,
            requires_nccl_version=no_gate,
            skip_if_small_worldsize=no_gate(),  # it asks for 8 ranks, and its tests use 3
        ),
    ):
        from torch.testing._internal.distributed import distributed_test as module

    module.PROFILING_SUPPORTED_BACKENDS.append("weft")
    module.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.append("weft")
    return module, common_distributed.TEST_SKIPS


def run_on_rank(place, name):
    """As the suite's own TestDistBackend._run, which ends its process."""
    module, skips = suite()

    class Case(module.TestDistBackend, module.DistributedTest._DistTestBase):
        pass

    case = Case(name)
    case.rank, case.file_name = place.rank, f"{place.folder}/file"
    for folder in ("barrier", "test_dir"):
        os.makedirs(f"{place.folder}/{folder}", exist_ok=True)
    module.Barrier.barrier_id = 0
    variables = {"BACKEND": "weft", "WORLD_SIZE": str(RANKS), "TEMP_DIR": place.folder}
    # These tests pick their model's device by the backend's name. The group stays Weft's.
    module.BACKEND = "gloo" if "accumulate_gradients" in name else "weft"
    torch.distributed.set_debug_level(torch.distributed.DebugLevel.OFF)  # a skipped test leaves it raised
    skip = None
    # Some tests take their rank for their GPU.
    set_device = torch.cuda.set_device
    shared_gpus = mock.patch("torch.cuda.set_device", lambda gpu: set_device(wrapped(gpu)))
    # These count on NCCL's barrier to guess each rank's GPU and connect it, before only some ranks send.
    device = place.device("cuda") if re.search("(no_rank_zero|self)_nccl", name) else None
    # PyTorch 2.11 allows a monitored barrier only under Gloo's name.
    backend = "gloo" if "monitored_barrier" in name else "weft"
    with (
        mock.patch.dict(os.environ, variables),
        shared_gpus,
        replacing("gloo"),
        place.group(backend, device_id=device),
    ):
        torch.manual_seed(0)
        try:
            getattr(case, name)()
        except SystemExit as exit:
            skip = next(known.message for known in skips.values() if known.exit_code == exit.code)
        except unittest.SkipTest as reason:
            skip = str(reason)
        if skip is None:
            case._barrier()
    if skip is not None:
        raise unittest.SkipTest(skip)


def cases():
    module, _ = suite()
    for name in sorted(vars(module.DistributedTest._DistTestBase)):
        if not name.startswith("test_"):
            continue
        marks = [
            pytest.mark.skip(reason=reason)
            for pattern, reason in EXCLUDED.items()
            if re.search(pattern, name)
        ]
        if re.search(CUDA_COLLECTIVES, name):
            marks += [pytest.mark.cuda, pytest.mark.skipif(not has_gpu(), reason="needs a GPU")]
        if not re.fullmatch(SAMPLE, name):
            marks.append(pytest.mark.slow)
        yield pytest.param(name, marks=marks)


@pytest.fixture(scope="module")
def own_ranks():
    """The suite changes global settings when it is imported."""
    pool = Ranks()
    yield pool
    pool.close()


def pytest_generate_tests(metafunc):
    metafunc.parametrize("name", list(cases()))


def test_distributed(own_ranks, name):
    own_ranks.run(RANKS, run_on_rank, name=name)
