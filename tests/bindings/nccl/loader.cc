// nccl_loader STEP...: a program that links no NCCL, and comes by its functions in these steps.
//
//   local=NAME, global=NAME  loads a library, and takes it for NCCL
//   default, next            takes RTLD_DEFAULT or RTLD_NEXT for it
//   call                     makes a group of two calls on one rank, and prints what NCCL has launched
//   find=FUNCTION            prints the file that has the function
//   runtime                  loads NCCL as libweft does
#include <dlfcn.h>

#include <filesystem>
#include <iostream>
#include <span>

#include "tests/bindings/nccl/stand_in.h"
#include "transport/nccl/library.h"

namespace weft::nccl_front {
namespace {

void* library = nullptr;

// As ctypes does, it takes either sign of a failure.
template <class Function>
Function* require(const char* name) {
  ::dlerror();
  void* const address = ::dlsym(library, name);
  if (const char* const error = ::dlerror()) throw std::runtime_error(error);
  if (address == nullptr) throw std::runtime_error("no address and no error");
  return reinterpret_cast<Function*>(address);
}

void call() {
  OpaqueComm comm{.size = 1};
  FakeStream stream;
  int value = 0;
  require<decltype(ncclGroupStart)>("ncclGroupStart")();
  require<decltype(ncclAllReduce)>("ncclAllReduce")(&value, &value, 1, WEFT_INT32, WEFT_SUM, &comm, &stream);
  require<decltype(ncclFutureSignal)>("ncclFutureSignal")(&comm, &stream);
  require<decltype(ncclGroupEnd)>("ncclGroupEnd")();
  for (const std::string& launch : stream.launches) std::cout << launch << '\n';
}

void take(const std::string& step, const char* value) {
  if (step == "local" || step == "global") {
    library = ::dlopen(value, RTLD_NOW | (step == "local" ? RTLD_LOCAL : RTLD_GLOBAL));
    if (library == nullptr) throw std::runtime_error(::dlerror());
  } else if (step == "default" || step == "next") {
    library = step == "default" ? RTLD_DEFAULT : RTLD_NEXT;
  } else if (step == "find") {
    Dl_info found{};
    ::dladdr(require<void>(value), &found);
    std::cout << std::filesystem::canonical(found.dli_fname).string() << '\n';
  } else if (step == "runtime") {
    nccl::Library::get();
  } else {
    call();
  }
}

}  // namespace
}  // namespace weft::nccl_front

int main(int argc, char** argv) try {
  for (const std::string argument : std::span(argv + 1, argc - 1)) {
    const size_t equals = argument.find('=');
    weft::nccl_front::take(argument.substr(0, equals), argument.substr(equals + 1).c_str());
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
