"""Frameworks' programs, unchanged, on Gloo and with Weft in its place. `./dev test frameworks` runs these."""

import importlib.util
import os
import socket
import sys
from pathlib import Path

import pytest
import torch
from launch import HERE, WEFT, run

import weft.torch

pytestmark = pytest.mark.slow

TOOLS = Path(sys.executable).parent
WEFT_RUN = [WEFT, "run", "-n", "2"]
TORCHRUN = [TOOLS / "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
DEEPSPEED = [TOOLS / "deepspeed", "--num_accelerators=2", "--master_addr=127.0.0.1"]
# Each has its package, the launcher that it is usually started with, and its program.
CASES = {
    "trainer": ("transformers", TORCHRUN, ["with_trainer.py"]),
    "accelerate": ("accelerate", TORCHRUN, ["with_accelerate.py"]),
    "lightning": ("lightning", [sys.executable], ["with_lightning.py"]),
    **{f"zero{stage}": ("deepspeed", DEEPSPEED, ["with_deepspeed.py", stage]) for stage in "123"},
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def train(launcher, program, folder, **variables):
    folder.mkdir()
    if launcher is DEEPSPEED:
        launcher = [*launcher, f"--master_port={free_port()}"]
    variables |= {
        "CUDA_VISIBLE_DEVICES": "",
        "DS_ACCELERATOR": "cpu",
        "HF_HUB_OFFLINE": "1",
        "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}",  # DeepSpeed looks for ninja there
    }
    job = run(*launcher, HERE / "frameworks" / program[0], *program[1:], folder, env=variables, timeout=900)
    outcomes = [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]
    assert outcomes[0]["change"].equal(outcomes[1]["change"]) and outcomes[0]["change"].abs().max() > 0.01
    return outcomes[0], job.stderr.count("weft: standing in")


@pytest.mark.parametrize("case", CASES)
def test_it_learns_as_on_gloo(case, tmp_path):
    package, launcher, program = CASES[case]
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"this needs {package}, which ./dev test frameworks installs")
    weft.torch.options()  # compiles the backend
    theirs, notices = train(launcher, program, tmp_path / "gloo")
    assert (theirs["backends"], notices) == (["ProcessGroupGloo"], 0)
    for ours, notices in [
        train(launcher, program, tmp_path / "variable", WEFT_TORCH_REPLACE="gloo,nccl"),
        train([*WEFT_RUN, "--replace", "gloo,nccl", "--", sys.executable], program, tmp_path / "option"),
    ]:
        assert (ours["backends"], notices) == (["Backend"], 1)
        # A sum of two has one order, so even the bits agree.
        assert ours["change"].equal(theirs["change"]) and ours["loss"] == theirs["loss"]
