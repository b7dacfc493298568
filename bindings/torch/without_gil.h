#pragma once

#include <Python.h>
#include <unistd.h>

namespace weft::pytorch {

// Releases the GIL if this thread holds it, as it may when Python drops a backend. Futures' callbacks need
// it.
class WithoutGil {
 public:
  WithoutGil() : state_(Py_IsInitialized() && PyGILState_Check() ? PyEval_SaveThread() : nullptr) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      if (state_ != nullptr) PyEval_RestoreThread(state_);
    } catch (...) {
      // An older Python that shuts down answers with pthread_exit, whose unwinding would abort the process.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_;
};

}  // namespace weft::pytorch
