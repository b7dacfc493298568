#include "bindings/nccl/library.h"

#include <dlfcn.h>

#include "bindings/preload/say.h"

namespace weft::nccl_front {
namespace {

// Python loads an extension's libraries privately, where RTLD_NEXT does not look.
void* find_library() {
  if (::dlsym(RTLD_NEXT, "ncclGetVersion") != nullptr) return RTLD_NEXT;
  if (void* const loaded = ::dlopen("libnccl.so.2", RTLD_NOW)) return loaded;
  preload::say(std::string("libweft-nccl.so works in front of NCCL, and cannot find it: ") + ::dlerror());
  return nullptr;
}

const void* base_of(const void* address) {
  Dl_info found{};
  return ::dladdr(address, &found) != 0 ? found.dli_fbase : nullptr;
}

}  // namespace

void* find_in_nccl(const char* name) {
  static void* const library = find_library();
  return library ? ::dlsym(library, name) : nullptr;
}

bool is_in_nccl(const void* code) {
  static const void* const base = base_of(find_in_nccl("ncclGetVersion"));
  return base_of(code) == base;
}

const AllFunctions& real() {
  static const AllFunctions library{{find_in_nccl}};
  return library;
}

}  // namespace weft::nccl_front
