"""The `weft` command that comes with the package, and the queries that it answers."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from weft._collectives import Collective, Op
from weft._errors import Error, InvalidArgumentError

PREFIX = Path(__file__).parent
_COMMAND = PREFIX / "bin" / "weft"

# With these, the command would take itself for a rank of the caller's job, and wait for the others.
_JOB_VARIABLES = (
    "WEFT_LAUNCHER", "WEFT_COORDINATOR", "WEFT_RANK", "WEFT_SIZE", "WORLD_SIZE", "TORCHELASTIC_", "PMIX_", "PMI_",
    "OMPI_COMM_WORLD_", "SLURM_STEP_",
)  # fmt: skip


def main() -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and so would the ranks
        signal.signal(number, signal.SIG_DFL)
    os.execv(_COMMAND, [str(_COMMAND), *sys.argv[1:]])


def topology(
    *files: str | os.PathLike[str], preset: str | None = None, hosts: int | None = None
) -> dict[str, Any]:
    """Describe this host, the system in the files, or a preset: the JSON of `weft topo`."""
    return _ask(["topo"], files, preset=preset, hosts=hosts)


def plan(
    collective: Collective,
    nbytes: int,
    *files: str | os.PathLike[str],
    preset: str | None = None,
    hosts: int | None = None,
    ranks: int | None = None,
    dtype: str | None = None,
    op: Op | None = None,
    device: str | None = None,
    reproducible: bool = False,
) -> dict[str, Any]:
    """Predict a call on a buffer of `nbytes`, on a system as `topology` takes it: the JSON of `weft plan`."""
    words = ["plan", collective.replace("_", "-"), *(["--reproducible"] if reproducible else [])]
    return _ask(
        words,
        files,
        bytes=nbytes,
        preset=preset,
        hosts=hosts,
        ranks=ranks,
        datatype=dtype,
        op=op,
        device=device,
    )


def _ask(words: list[str], files: Iterable[str | os.PathLike[str]], **options: object) -> dict[str, Any]:
    words += [f"--from={os.fspath(file)}" for file in files]
    words += [f"--{name}={value}" for name, value in options.items() if value is not None]
    result = subprocess.run(
        [_COMMAND, *words, "--format=json"],
        env={name: value for name, value in os.environ.items() if not name.startswith(_JOB_VARIABLES)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        raise (InvalidArgumentError if result.returncode == 2 else Error)(result.stderr.strip())
    answer: dict[str, Any] = json.loads(result.stdout)
    return answer
