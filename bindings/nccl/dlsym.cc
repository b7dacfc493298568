// Under the preload, a program that takes NCCL's functions from dlsym gets the front end's. JAX, for one,
// loads NCCL by its full path, so no library of ours could take its place.
#include <dlfcn.h>
#include <weft/weft.h>

#include <string_view>

#include "bindings/nccl/library.h"

namespace weft::nccl_front {
namespace {

// Not inlined, so that dlsym has nothing on its stack.
[[gnu::noinline]] void* library_to_ask(void* handle, const char* name) {
  if (handle == RTLD_DEFAULT || handle == RTLD_NEXT || !std::string_view(name).starts_with("nccl"))
    return handle;
  static void* const front_end = library_at(reinterpret_cast<void*>(&library_to_ask));
  void* const ours = next_dlsym()(front_end, name);
  if (ours == nullptr) {
    void* const nccl = handle == front_end ? library_at(find_in_nccl(kNeverReplaced)) : nullptr;
    return nccl != nullptr ? nccl : handle;
  }

  // The program chooses its NCCL, so none is loaded here.
  void* const theirs = next_dlsym()(handle, name);
  void* const anchor = next_dlsym()(handle, kNeverReplaced);
  if (theirs == nullptr || anchor == nullptr || ::dlopen(kLibraryName, RTLD_LAZY | RTLD_NOLOAD) == nullptr)
    return handle;
  // A second copy of NCCL keeps its calls: the first could not use its communicators.
  if (anchor != find_in_nccl(kNeverReplaced)) return theirs == ours ? library_at(anchor) : handle;
  // They differ if a profiler stands between the front end and NCCL. It must not be led back here.
  return theirs == find_in_nccl(name) ? front_end : handle;
}

}  // namespace
}  // namespace weft::nccl_front

// This must end in a tail call, as the C library takes the return address to decide what RTLD_NEXT means.
// So no counter, hook or check of the stack may follow the call, whatever flags the builder adds.
extern "C" [[gnu::no_instrument_function, gnu::no_profile_instrument_function]]
__attribute__((no_stack_protector)) WEFT_API void*
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
dlsym(void* handle, const char* name) noexcept {
  using namespace weft::nccl_front;
  void* const library = library_to_ask(handle, name);
  return next_dlsym()(library, name);
}
