#include "bindings/mpi/interpose.h"

#include <link.h>

#include <map>
#include <mutex>

namespace weft::mpi {
namespace {

const link_map* library_at(const void* address) {
  Dl_info info{};
  void* library = nullptr;
  return ::dladdr1(address, &info, &library, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(library)
                                                                   : nullptr;
}

// The bindings are the library that defines Fortran's PMPI_INIT, under any compiler's spelling.
bool is_in_fortran_bindings(const void* address) {
  const link_map* const library = library_at(address);
  void* const handle = library ? ::dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (handle == nullptr) return false;
  bool defines = false;
  for (const char* const name : {"pmpi_init_", "pmpi_init__", "pmpi_init", "PMPI_INIT"})
    defines |= library_at(::dlsym(handle, name)) == library;
  ::dlclose(handle);
  return defines;
}

}  // namespace

// Asking the loader takes many times as long as a collective.
bool CallerCheck::look_up(const void* caller) {
  static std::mutex mutex;
  static auto* const known = new std::map<const void*, bool>;  // static destructors may call MPI
  std::unique_lock lock(mutex);
  auto found = known->find(caller);
  if (found == known->end()) {
    lock.unlock();  // a library's constructor may call MPI while it holds the loader's lock
    const bool is_fortran = is_in_fortran_bindings(caller);
    lock.lock();
    found = known->emplace(caller, is_fortran).first;
  }
  (found->second ? fortran_ : other_) = caller;
  return found->second;
}

}  // namespace weft::mpi
