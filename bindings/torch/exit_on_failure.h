// The failure handler of the PyTorch backend and of the Python package.
#pragma once

#include <unistd.h>

#include <cstdio>

namespace weft {

// Without exit handlers: they would wait for the stream that is held, or let Python save what is on it.
[[noreturn]] inline void exit_with_verdict(void* /*context*/, const char* verdict) {
  ::dprintf(STDERR_FILENO,
            "weft: error: %s\nweft: process %d ends here, so that nothing uses the output of a failed CUDA "
            "call. A program that checks for failures itself can set WEFT_ON_FAILURE=raise\n",
            verdict, ::getpid());
  ::_exit(1);
}

}  // namespace weft
