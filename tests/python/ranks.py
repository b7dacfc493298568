"""Ranks that stay for the next test, since importing PyTorch and starting CUDA take longer than most tests."""

import contextlib
import functools
import importlib
import multiprocessing
import multiprocessing.connection
import os
import tempfile
import traceback
import unittest
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from launch import has_gpu

import _weft_autoload
import weft.torch

SECONDS_FOR_A_TEST = 90
needs_gpu = pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
on_each_device = pytest.mark.parametrize("kind", ["cpu", pytest.param("cuda", marks=needs_gpu)])

_context = multiprocessing.get_context("forkserver")
# A process that has asked the driver anything, as a deeper import may, cannot fork CUDA ranks.
_context.set_forkserver_preload(
    ["pytest", "torch"] + ([] if has_gpu() else ["torch._dynamo", "torch.distributed.fsdp"])
)


class Place:
    """What a rank knows of its job."""

    def __init__(self, rank, size, folder):
        self.rank, self.size, self.folder = rank, size, folder
        self._meetings = 0

    def device(self, kind):
        if kind == "cpu":
            return torch.device("cpu")
        torch.cuda.set_device(self.rank % torch.cuda.device_count())
        return torch.device("cuda", torch.cuda.current_device())

    @contextlib.contextmanager
    def group(self, backend="weft", seconds=60, **options):
        self._meetings += 1
        store = dist.FileStore(f"{self.folder}/store{self._meetings}", self.size)
        timeout = timedelta(seconds=seconds)
        dist.init_process_group(
            backend, store=store, rank=self.rank, world_size=self.size, timeout=timeout, **options
        )
        yield
        if dist.is_initialized():
            dist.destroy_process_group()


_hook_once = functools.cache(_weft_autoload._stand_in_for_other_backends)


def replacing(names):
    """As WEFT_TORCH_REPLACE, in a rank that has imported PyTorch without it."""
    _hook_once()
    return mock.patch.dict(os.environ, WEFT_TORCH_REPLACE=names)


def gradient_by_ddp(device="cpu", group=None):
    """The mean of the global ranks."""
    model = torch.nn.Linear(1, 1, device=device)
    wrapped = torch.nn.parallel.DistributedDataParallel(model, process_group=group)
    wrapped(torch.tensor([float(dist.get_rank())], device=device)).backward()
    return model.weight.grad.item()


def _serve(pipe, environment):
    os.environ.update(environment)
    torch.set_num_threads(1)
    while True:
        try:
            module, name, place, arguments = pipe.recv()
        except EOFError:
            return
        try:
            function = getattr(importlib.import_module(module), name)
            outcome = "done", getattr(function, "body", function)(place, **arguments)
        except unittest.SkipTest as reason:
            outcome = "skipped", str(reason)
        except BaseException:  # noqa: BLE001
            outcome = "failed", f"rank {place.rank}: {traceback.format_exc()}"
        with contextlib.suppress(BrokenPipeError):  # another rank has failed first
            pipe.send(outcome)


class Ranks:
    def __init__(self, environment=lambda rank: {}):
        self._environment = environment
        self._processes, self._pipes = [], []

    def run(self, size, function, may_die=(), **arguments):
        """Returns each rank's result."""
        weft.torch.options()  # compiles the backend, outside any test's time
        while len(self._processes) < size:
            ours, theirs = _context.Pipe()
            self._processes.append(
                _context.Process(target=_serve, args=(theirs, self._environment(len(self._pipes))))
            )
            self._processes[-1].start()
            self._pipes.append(ours)
            theirs.close()
        with tempfile.TemporaryDirectory() as folder:
            for rank in range(size):
                self._pipes[rank].send(
                    (function.__module__, function.__name__, Place(rank, size, folder), arguments)
                )
            try:
                outcomes = self._collect(size, may_die)
            except BaseException:
                self.close()
                raise
        if may_die:
            self.close()
        for state, reason in outcomes:
            if state == "skipped":
                pytest.skip(reason)
        return [result for _, result in outcomes]

    def _collect(self, size, may_die):
        outcomes = {}
        while waiting := [pipe for pipe in self._pipes[:size] if pipe not in outcomes]:
            ready = multiprocessing.connection.wait(waiting, SECONDS_FOR_A_TEST)
            assert ready, f"ranks {[self._pipes.index(pipe) for pipe in waiting]} hang"
            for pipe in ready:
                try:
                    outcomes[pipe] = pipe.recv()
                except EOFError:
                    rank = self._pipes.index(pipe)
                    outcomes[pipe] = (
                        ("done", None) if rank in may_die else ("failed", f"rank {rank} has died")
                    )
                if outcomes[pipe][0] == "failed":
                    pytest.fail(outcomes[pipe][1], pytrace=False)
        return [outcomes[pipe] for pipe in self._pipes[:size]]

    def close(self):
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join(2)
            process.kill()
            process.join()
        self._processes, self._pipes = [], []


def on_ranks(size, may_die=()):
    """Makes a test whose body each rank runs, with its Place and the test's parameters."""

    def decorate(body):
        @functools.wraps(body)
        def test(place, **arguments):
            place.run(size, body, may_die, **arguments)

        test.body = body
        return test

    return decorate
