#include "transport/nccl/library.h"

#include "support/error.h"
#include "support/shared_library.h"

namespace weft::nccl {

const Library& Library::get() {
  static const Library* const loaded = [] {
    constexpr int kOldestVersion = 22400;  // the first with 8-bit floats
    static const auto* const library = new SharedLibrary({"libnccl.so.2"});
    const Library found{{[](const char* name) { return library->find(name); }}};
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
