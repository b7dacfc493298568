#include "tools/output_file.h"

#include <unistd.h>

#include <fstream>

#include "support/text.h"

namespace weft::tools {
namespace {

namespace fs = std::filesystem;

// As /dev/stdout is.
bool is_written_in_place(const fs::path& path) {
  return fs::is_symlink(path) || (fs::exists(path) && !fs::is_regular_file(path));
}

}  // namespace

OutputFile::OutputFile(std::string_view option, fs::path path) : path_(std::move(path)) {
  in_context(fmt::format("{} {}", option, path_.string()), [&] {
    if (fs::is_directory(path_)) fail(ErrorCode::invalid_argument, "it is a folder");
    if (fs::exists(path_) && ::access(path_.c_str(), W_OK) != 0)
      fail(ErrorCode::invalid_argument, "it cannot be written");
    if (!is_written_in_place(path_) && ::access(fs::absolute(path_).parent_path().c_str(), W_OK) != 0)
      fail(ErrorCode::invalid_argument, "its folder is missing or cannot be written");
  });
}

bool OutputFile::can_be_replaced() const {
  std::error_code ignored;
  return !fs::exists(path_) || (fs::is_regular_file(path_) && !fs::equivalent(path_, "/dev/stdout", ignored));
}

void OutputFile::write(std::string_view content) const {
  const fs::path draft =
      is_written_in_place(path_) ? path_ : fs::path(fmt::format("{}.{}", path_.string(), ::getpid()));
  std::ofstream file(draft);
  file << content;
  file.close();
  if (!file) {
    const int cause = errno;
    if (draft != path_) ::unlink(draft.c_str());
    errno = cause;
    fail_errno("write " + printable(path_.string()));
  }
  if (draft != path_) fs::rename(draft, path_);
}

}  // namespace weft::tools
