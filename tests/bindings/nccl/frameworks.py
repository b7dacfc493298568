"""frameworks.py LIBRARIES CASE: Python programs that load NCCL themselves get right sums, and get them from Weft.

LIBRARIES is Weft's lib folder. Two ranks share GPU 0. None of the programs knows of Weft.
"""

import ctypes
import importlib.util
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RANKS = 2
COUNT = 1024
TOTAL = RANKS * (RANKS + 1) / 2
SKIPPED = 77


def share(folder, rank, make):
    """Gives every rank the bytes that rank 0 makes."""
    if rank == 0:
        (folder / "new").write_bytes(make())
        (folder / "new").rename(folder / "shared")
    while not (folder / "shared").exists():
        time.sleep(0.01)
    return (folder / "shared").read_bytes()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}".encode()


def with_jax(folder, rank):
    import jax
    import numpy as np

    address = share(folder, rank, free_address).decode()
    jax.distributed.initialize(address, RANKS, rank, local_device_ids=[0], coordinator_bind_address=address)

    def collectives(x):
        return jax.lax.psum(x, "i"), jax.lax.all_gather(x, "i"), jax.lax.psum_scatter(2 * x, "i", tiled=True)

    total, gathered, part = jax.pmap(collectives, "i")(np.full((1, COUNT), rank + 1, np.float32))
    assert (np.asarray(total) == TOTAL).all() and (np.asarray(part) == 2 * TOTAL).all()
    assert (np.asarray(gathered)[0].T == np.arange(1, RANKS + 1)).all()


def with_cupy(folder, rank):
    import cupy
    from cupy.cuda import nccl

    comm = nccl.NcclCommunicator(RANKS, share(folder, rank, nccl.get_unique_id), rank)
    x = cupy.full(COUNT, rank + 1, cupy.float32)
    comm.allReduce(x.data.ptr, x.data.ptr, COUNT, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, 0)
    assert (x == TOTAL).all()
    comm.destroy()


def with_ctypes(folder, rank):
    """As vLLM and SGLang do: beside PyTorch, and in a CUDA graph."""
    name = os.environ.get("NCCL_SO_PATH", "libnccl.so.2")
    if "BEFORE_TORCH" in os.environ:
        ctypes.CDLL(name)
    import torch

    nccl = ctypes.CDLL(name)

    class UniqueId(ctypes.Structure):
        _fields_ = (("bytes", ctypes.c_byte * 128),)

    def make_id():
        made = UniqueId()
        assert nccl.ncclGetUniqueId(ctypes.byref(made)) == 0
        return bytes(made)

    x = torch.full((COUNT,), rank + 1.0, device="cuda")
    comm = ctypes.c_void_p()
    unique_id = UniqueId.from_buffer_copy(share(folder, rank, make_id))
    assert nccl.ncclCommInitRank(ctypes.byref(comm), RANKS, unique_id, rank) == 0

    def all_reduce():
        data, stream = ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        assert nccl.ncclAllReduce(data, data, ctypes.c_size_t(COUNT), 7, 0, comm, stream) == 0

    all_reduce()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        all_reduce()
    graph.replay()
    assert (x == TOTAL * RANKS).all()
    del graph
    assert nccl.ncclCommDestroy(comm) == 0


def on_library_path(libraries, folder):
    import torch  # noqa: F401

    real = re.search(r"/\S*libnccl\.so\S*", Path("/proc/self/maps").read_text())[0]
    (folder / "libnccl.so").symlink_to(real)
    path = f"{libraries}/weft-nccl:{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    return {"LD_LIBRARY_PATH": path, "BEFORE_TORCH": "1"}


def by_path(libraries, _folder):
    return {"NCCL_SO_PATH": f"{libraries}/libweft-nccl-dlopen.so"}


def preloaded(libraries, _folder):
    return {"LD_PRELOAD": f"{libraries}/libweft-nccl.so"}


# The package, the program, how it comes to the front end, and its calls.
CASES = {
    "jax": ("jax", with_jax, preloaded, 3),
    "cupy": ("cupy", with_cupy, preloaded, 1),
    "ctypes": ("torch", with_ctypes, preloaded, 2),
    "ctypes-by-path": ("torch", with_ctypes, by_path, 2),
    "ctypes-on-library-path": ("torch", with_ctypes, on_library_path, 2),
}


def main(libraries, case, folder=None, rank=None):
    package, program, way, calls = CASES[case]
    if rank is not None:
        return program(Path(folder), int(rank))
    if not Path("/dev/nvidiactl").exists() or importlib.util.find_spec(package) is None:
        print(f"skipped: this needs a GPU and {package}")
        return SKIPPED
    with tempfile.TemporaryDirectory() as shared:
        environment = os.environ | way(libraries, Path(shared))
        environment |= {
            "WEFT_PRELOAD_REPORT": "1",
            "WEFT_TIMEOUT": "60",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }
        # Ranks may share a GPU if NCCL takes them for different hosts.
        ranks = [
            subprocess.Popen(
                ["timeout", "120", sys.executable, __file__, libraries, case, shared, str(index)],
                env=environment | {"NCCL_HOSTID": str(index), "NCCL_SOCKET_IFNAME": "lo"},
                stderr=subprocess.PIPE,
                text=True,
            )
            for index in range(RANKS)
        ]
        reports = [process.communicate()[1] for process in ranks]
    print(*reports, sep="")
    is_taken = all(f"took {calls} and passed on 0 NCCL calls" in report for report in reports)
    return 0 if is_taken and not any(process.returncode for process in ranks) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
