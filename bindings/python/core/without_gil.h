// Releases the GIL for a scope, also on a daemon thread that outlives the interpreter.
#pragma once

#include <Python.h>
#include <unistd.h>

#include <utility>

namespace weft::python {

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { retake(); }

  // Runs `work` with the GIL, unless this is called from such work.
  void interject(const auto& work) noexcept {
    if (thread_ == nullptr) return;
    retake();
    work();
    thread_ = PyEval_SaveThread();
  }

 private:
  void retake() noexcept {
    try {
      PyEval_RestoreThread(std::exchange(thread_, nullptr));
    } catch (...) {
      // Once it shuts down, an older Python answers with pthread_exit, whose unwinding would abort the
      // process. Current ones park the thread, as here.
      for (;;) pause();
    }
  }

  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace weft::python
