import os

import numpy as np
import pytest
from launch import as_job
from numpy.testing import assert_allclose, assert_array_equal

import weft


@as_job(3)
def test_the_norm_a_wider_output_and_the_peers_buffers():
    comm = weft.Communicator()
    everyone = np.random.default_rng(0).standard_normal((4, 6, 130), np.float32)
    residual, weight = everyone[3].copy(), everyone[3, 0]
    out = np.empty_like(residual)
    comm.all_reduce_rms_norm(
        everyone[comm.rank], residual, weight, out, residual, gemma=True, async_op=True
    ).wait()
    assert_allclose(residual, everyone.sum(0), atol=1e-6)
    assert_allclose(out, residual / np.sqrt((residual**2).mean(1, keepdims=True)) * (1 + weight), rtol=1e-5)
    with pytest.raises(weft.InvalidArgumentError, match="weight has 6 elements, but must have 130"):
        comm.all_reduce_rms_norm(everyone[0], None, weight[:6], out, residual)
    with pytest.raises(weft.InvalidArgumentError, match="out must hold float8_e4m3fn"):
        comm.all_reduce_rms_norm(
            everyone[0], None, weight, out, residual, out_scales=np.empty((6, 2), np.float32)
        )

    part = np.empty(2, np.float32)
    comm.reduce_scatter(np.full(6, 0.5 if comm.rank else 4096, np.float16), out=part)
    assert_array_equal(part, 4097)

    mine = np.frombuffer(comm.allocate(64), np.int32)[4:8]
    mine[:] = comm.rank
    rank, parts = comm.peer_buffers(mine)
    del mine
    comm.barrier()
    assert rank == comm.rank
    assert [np.frombuffer(part, np.int32).tolist() for part in parts] == [[peer] * 4 for peer in range(3)]
    with pytest.raises(weft.InvalidArgumentError, match="allocated or registered"):
        comm.peer_buffers(out)
    uneven = comm.allocate(1 << 20 if comm.rank else 64)
    if comm.rank:
        with pytest.raises(weft.InvalidArgumentError, match="longer than the 64 bytes"):
            comm.peer_buffers(uneven)


@as_job(3)
def test_wire_formats_between_hosts():
    os.environ.update(WEFT_HOST_ID=os.environ["RANK"], UCX_NET_DEVICES="lo")
    comm = weft.Communicator(algorithm="packed")
    everyone = np.random.default_rng(0).standard_normal((3, 3000), np.float32)
    exact = everyone.sum(0)
    for wire, least, most in (("int8", 0.004, 0.01), ("bfloat16", 0.001, 0.003)):
        mine, feedback = everyone[comm.rank].copy(), np.zeros(3000, np.float32)
        comm.all_reduce(mine, wire=wire, feedback=feedback)
        assert least < np.linalg.norm(mine - exact) / np.linalg.norm(exact) < most
        comm.all_reduce(feedback)
        assert_allclose(mine + feedback, exact, atol=1e-5)
    with pytest.raises(weft.InvalidArgumentError, match="wire='int4' is neither"):
        comm.all_reduce(mine, wire="int4")
