#include "transport/nccl/library.h"

#include "support/error.h"
#include "support/shared_library.h"
#include "transport/nccl/loading.h"

namespace weft::nccl {
namespace {

// The plain name may lead to Weft's own front end. NCCL's profiling interface has a second name for each
// function, unless it was built with PROFAPI=0.
void* find_real(const char* name) {
  static const auto* const library = new SharedLibrary({kLibraryName});
  if (void* const profiled = library->find(fmt::format("p{}", name).c_str())) return profiled;
  if (library->find(fmt::format("p{}", kNeverReplaced).c_str()) != nullptr) return nullptr;
  void* const plain = library->find(name);
  if (plain != nullptr && base_of(plain) != base_of(library->require(kNeverReplaced))) {
    fail(ErrorCode::unsupported, "another library has replaced {0}, and this NCCL has no p{0} to go round it",
         name);
  }
  return plain;
}

}  // namespace

const Library& Library::get() {
  static const Library* const loaded = [] {
    constexpr int kOldestVersion = 22400;  // the first with 8-bit floats
    const Library found{{find_real}};
    int version = 0;
    found.check(found.get_version(&version), "ncclGetVersion");
    if (version < kOldestVersion) {
      fail(ErrorCode::unsupported, "NCCL {}.{} is older than {}.{}", version / 10000, version / 100 % 100,
           kOldestVersion / 10000, kOldestVersion / 100 % 100);
    }
    return new Library(found);  // never destroyed: static destructors may still end communicators
  }();
  return *loaded;
}

void Library::check(Result result, const char* what) const {
  if (result == Result::success) return;
  const std::string_view detail = last_error(nullptr);
  fail(ErrorCode::system, "NCCL failed in {}: {}{}{}", what, name_of(result), detail.empty() ? "" : ": ",
       detail.substr(0, detail.find_last_not_of('\n') + 1));
}

}  // namespace weft::nccl
