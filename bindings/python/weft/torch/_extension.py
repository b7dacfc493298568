"""Compiles the backend against the installed PyTorch, once.

PyTorch's classes change their layout between versions, so a build's name says which PyTorch it is for, and no
other loads it.
"""

import contextlib
import fcntl
import functools
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import ModuleType

import torch
from torch.distributed import DistBackendError

from weft._command import PREFIX

OLDEST_TORCH = (2, 11)
SOURCES = Path(__file__).parent / "src"
# For an image or a shared environment, whose users may have no compiler.
ENVIRONMENT_FOLDER = Path(sys.prefix) / "var" / "cache" / "weft"

_TORCH = Path(torch.__file__).parent
_MODULE = "weft_torch"


@functools.cache
def load() -> ModuleType:
    path = ENVIRONMENT_FOLDER / file_name()
    spec = importlib.util.spec_from_file_location(_MODULE, path if path.exists() else build(user_folder()))
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def user_folder() -> Path:
    cache = os.environ.get("TORCH_EXTENSIONS_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(cache)) / "weft"


def file_name() -> str:
    # A private build of PyTorch may keep the version of another.
    library_size = (_TORCH / "lib" / "libtorch_cpu.so").stat().st_size
    digest = hashlib.sha256(f"{torch.version.git_version} {library_size}".encode())
    for source in sorted(SOURCES.iterdir()) + sorted((PREFIX / "include" / "weft").glob("*.h*")):
        digest.update(source.read_bytes())
    return f"torch-{torch.__version__}-{digest.hexdigest()[:16]}{sysconfig.get_config_var('EXT_SUFFIX')}"


def compile_flags() -> list[str]:
    # conda keeps the headers of PyTorch and pybind11 in the environment's folder.
    folders = [_TORCH / "include", Path(sys.prefix) / "include", Path(sys.base_prefix) / "include"]
    folders = [folder for folder in folders if (folder / "c10").is_dir() or (folder / "pybind11").is_dir()]
    folders.append(Path(sysconfig.get_path("include", "posix_prefix")))
    return [
        "-std=c++20",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{PREFIX / 'include'}",
        *(f"-isystem{folder}" for folder in dict.fromkeys(folders) if folder != Path("/usr/include")),
    ]


def build(folder: Path) -> Path:
    """Return the build in `folder`. Of the ranks that find none, one makes it while the others wait."""
    target = folder / file_name()
    if target.exists():
        return target
    compiler = _find_tools()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("a")
    except OSError as error:
        raise _cannot_build(
            f"it cannot be saved ({error}); set TORCH_EXTENSIONS_DIR to a folder that you may write to"
        ) from None
    with lock:
        with contextlib.suppress(OSError):  # on a file system without locks, every rank compiles
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            _compile(compiler, target)
    return target


def _find_tools() -> list[str]:
    if torch.__version__ < OLDEST_TORCH:
        raise _cannot_build("it needs {}.{} or later".format(*OLDEST_TORCH))
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if shutil.which(compiler[0]) is None:
        raise _cannot_build(
            f"there is no {compiler[0]}. Install a compiler (sudo apt-get install g++), set CXX, or run "
            "`python -m weft.torch` in this environment on a machine that has one"
        )
    if not (Path(sysconfig.get_path("include", "posix_prefix")) / "Python.h").exists():
        package = "python{}.{}-dev".format(*sys.version_info)
        raise _cannot_build(f"Python's headers are missing: sudo apt-get install {package}")
    return compiler


def _compile(compiler: list[str], target: Path) -> None:
    print(f"weft: compiling the backend for PyTorch {torch.__version__}, once", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        code, output = Path(scratch) / "unity.o", Path(scratch) / target.name
        # No run path: the process has loaded all these libraries by then, so the build can be moved.
        libraries = [
            PREFIX / "lib" / "libweft.so.0",
            _TORCH / "lib" / "libtorch_cpu.so",
            _TORCH / "lib" / "libtorch_python.so",
            _TORCH / "lib" / "libc10.so",
        ]
        commands: list[list[str | Path]] = [
            [*compile_flags(), "-O1", "-fPIC", "-fvisibility=hidden", "-c", SOURCES / "unity.cc", "-o", code],
            ["-shared", "-s", code, *libraries, "-o", output],
        ]
        for command in commands:
            result = subprocess.run([*compiler, *command], capture_output=True, errors="replace", check=False)
            if result.returncode != 0:
                raise _cannot_build(f"{shlex.join(compiler)} has failed:\n{result.stderr[:4000]}")
        output.replace(target)


def _cannot_build(reason: str) -> DistBackendError:
    return DistBackendError(f"Weft's backend must be compiled for PyTorch {torch.__version__}, but {reason}")
