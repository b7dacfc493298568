import os
import sys

import pytest
from launch import ROOT

sys.path.append(str(ROOT / "examples/pytorch"))
os.environ["XDG_STATE_HOME"] = str(ROOT / "build/state")  # not the user's saved tuning tables
os.environ.pop("WEFT_TORCH_REPLACE", None)  # Gloo and NCCL are the controls
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")


@pytest.fixture(scope="session")
def ranks():
    from ranks import Ranks

    pool = Ranks()
    yield pool
    pool.close()


@pytest.fixture
def place(ranks):
    """`on_ranks` takes the pool in this argument, and gives each rank its Place instead."""
    return ranks
