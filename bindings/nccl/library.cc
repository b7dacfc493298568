#include "bindings/nccl/library.h"

#include <dlfcn.h>

#include <atomic>

#include "bindings/preload/say.h"

namespace weft::nccl_front {
namespace {

// Python loads an extension's libraries privately, where RTLD_NEXT does not look. The name may lead to a
// library of ours that depends on NCCL.
void* find_library() {
  if (library_at(next_dlsym()(RTLD_NEXT, kNeverReplaced)) != nullptr) return RTLD_NEXT;
  void* const named = ::dlopen(kLibraryName, RTLD_NOW);
  if (void* const function = named ? next_dlsym()(named, kNeverReplaced) : nullptr)
    return library_at(function);
  preload::say(std::string("libweft-nccl.so works in front of NCCL, and cannot find it: ") + ::dlerror());
  return nullptr;
}

}  // namespace

// A sanitizer calls dlsym before a static variable's guard would work.
Dlsym* next_dlsym() {
#ifdef __x86_64__
  constexpr const char* kFirstVersion = "GLIBC_2.2.5";
#else
  constexpr const char* kFirstVersion = "GLIBC_2.17";
#endif
  static constinit std::atomic<Dlsym*> known = nullptr;
  if (known == nullptr) {
    auto* const in_glibc = reinterpret_cast<Dlsym*>(::dlvsym(RTLD_DEFAULT, "dlsym", kFirstVersion));
    auto* const next = reinterpret_cast<Dlsym*>(in_glibc(RTLD_NEXT, "dlsym"));
    known = next != nullptr ? next : in_glibc;
  }
  return known;
}

void* library_at(const void* address) {
  Dl_info found{};
  if (address == nullptr || ::dladdr(address, &found) == 0) return nullptr;
  return ::dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

void* find_in_nccl(const char* name) {
  static void* const library = find_library();
  return library ? next_dlsym()(library, name) : nullptr;
}

bool is_in_nccl(const void* code) {
  static const void* const base = base_of(find_in_nccl(kNeverReplaced));
  return base_of(code) == base;
}

const AllFunctions& real() {
  static const AllFunctions library{{find_in_nccl}};
  return library;
}

}  // namespace weft::nccl_front
