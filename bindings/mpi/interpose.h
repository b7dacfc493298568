// Puts a function of ours in front of one of the MPI library's.
//
// Fortran's three bindings convert their arguments and then call the C function, mostly by its PMPI name. So
// that name is ours too, for those callers, and nothing here depends on a Fortran compiler's conventions.
#pragma once

#include <dlfcn.h>
#include <mpi.h>
#include <weft/weft.h>

#include <atomic>
#include <functional>
#include <tuple>

namespace weft::mpi {

// Remembers its last answer, since a function has few callers.
class CallerCheck {
 public:
  bool is_fortran_binding(const void* caller) {
    if (caller == fortran_.load(std::memory_order_relaxed)) return true;
    return caller != other_.load(std::memory_order_relaxed) && look_up(caller);
  }

 private:
  bool look_up(const void* caller);

  std::atomic<const void*> fortran_ = nullptr;
  std::atomic<const void*> other_ = nullptr;
};

template <size_t Index, class... Parameters>
std::tuple_element_t<Index, std::tuple<Parameters...>> parameter_of(int (*function)(Parameters...));

}  // namespace weft::mpi

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_LIST_0(M, F)
#define WEFT_LIST_1(M, F) M(F, 0)
#define WEFT_LIST_2(M, F) WEFT_LIST_1(M, F), M(F, 1)
#define WEFT_LIST_3(M, F) WEFT_LIST_2(M, F), M(F, 2)
#define WEFT_LIST_4(M, F) WEFT_LIST_3(M, F), M(F, 3)
#define WEFT_LIST_5(M, F) WEFT_LIST_4(M, F), M(F, 4)
#define WEFT_LIST_6(M, F) WEFT_LIST_5(M, F), M(F, 5)
#define WEFT_LIST_7(M, F) WEFT_LIST_6(M, F), M(F, 6)
#define WEFT_LIST_8(M, F) WEFT_LIST_7(M, F), M(F, 7)
#define WEFT_LIST_9(M, F) WEFT_LIST_8(M, F), M(F, 8)
#define WEFT_LIST_10(M, F) WEFT_LIST_9(M, F), M(F, 9)
#define WEFT_LIST_11(M, F) WEFT_LIST_10(M, F), M(F, 10)
#define WEFT_PARAMETER(F, index) decltype(weft::mpi::parameter_of<index>(&F)) a##index
#define WEFT_ARGUMENT(F, index) a##index

// Defines `symbol`, which has so many parameters. If `condition` holds, it calls `handler(next,
// arguments...)`, where `next` is the definition that ours hides: the library's, or a profiler's.
#define WEFT_DEFINE(symbol, parameters, condition, ...)                                                    \
  extern "C" WEFT_API int symbol(WEFT_LIST_##parameters(WEFT_PARAMETER, symbol)) {                         \
    static auto* const next = reinterpret_cast<decltype(&symbol)>(::dlsym(RTLD_NEXT, #symbol));            \
    [[maybe_unused]] static weft::mpi::CallerCheck check;                                                  \
    return (condition) ? std::bind_front(__VA_ARGS__, next)(WEFT_LIST_##parameters(WEFT_ARGUMENT, symbol)) \
                       : next(WEFT_LIST_##parameters(WEFT_ARGUMENT, symbol));                              \
  }

// For a program's calls, in C or in Fortran.
#define WEFT_INTERPOSE(symbol, parameters, ...)      \
  WEFT_DEFINE(symbol, parameters, true, __VA_ARGS__) \
  WEFT_DEFINE(P##symbol, parameters, check.is_fortran_binding(__builtin_return_address(0)), __VA_ARGS__)

// For everybody's.
#define WEFT_INTERPOSE_ALL(symbol, parameters, ...)  \
  WEFT_DEFINE(symbol, parameters, true, __VA_ARGS__) \
  WEFT_DEFINE(P##symbol, parameters, true, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)
