"""Tells Weft where the program is, for verdicts."""

import contextlib
import itertools
import sys
import threading
import time
import traceback
from pathlib import Path
from types import FrameType

from weft import _core

# A call that is made in one of these is named by the line that has called them.
LIBRARIES = [f"{Path(__file__).parent}/", contextlib.__file__]

_SECONDS_BETWEEN_LOOKS = 0.5
_MOST_FRAMES = 8

_core.set_libraries(LIBRARIES)


class _Sampler(threading.Thread):
    """A rank that is stuck can answer no question, so its stack is handed in beforehand."""

    watched = 0

    def run(self) -> None:
        told = ""
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            if (stack := self._look()) != told:
                _core.set_stack(stack.encode(errors="replace").decode())
                told = stack

    def _look(self) -> str:
        frames = sys._current_frames()
        del frames[threading.get_ident()]  # a cycle through this frame would keep the others' tensors alive
        frame = frames.get(self.watched) or frames.get(threading.main_thread().ident or 0)
        return "" if frame is None else _describe(frame)


def _describe(innermost: FrameType) -> str:
    """Long stacks lose their middle, since the program's own lines are at the two ends."""
    places = [
        f"{frame.f_code.co_name} ({Path(frame.f_code.co_filename).name}:{line})"
        for frame, line in itertools.islice(traceback.walk_stack(innermost), 200)
    ]
    if len(places) > _MOST_FRAMES:
        places[_MOST_FRAMES - 3 : -2] = ["..."]
    return ", from ".join(places)


_sampler = _Sampler(name="weft-stack", daemon=True)


def watch_this_thread() -> None:
    global _sampler
    if not _sampler.is_alive():  # as after a fork
        _sampler = _Sampler(name="weft-stack", daemon=True)
        with contextlib.suppress(RuntimeError):  # the job can do without, if no thread is to be had
            _sampler.start()
    _sampler.watched = threading.get_ident()
