#include "support/socket/large_message.h"

#include <unistd.h>

#include "support/units.h"

namespace weft {
namespace {

constexpr size_t kLongestInline = 32 * kKiB;
constexpr char kInline = 'i';
constexpr char kInFile = 'f';

}  // namespace

Message wrap_large(std::string bytes) {
  if (bytes.size() <= kLongestInline) return {std::move(bytes += kInline)};
  FileDescriptor file = create_memory_file("weft-message");
  resize_memory_file(file.get(), bytes.size());
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t written = ::write(file.get(), rest.data(), rest.size());
    if (written < 0) fail_errno("write a memory file");
    rest.remove_prefix(written);
  }
  return {encoded(bytes.size()) + kInFile, std::move(file)};
}

std::string unwrap_large(Message& message) {
  if (message.bytes.back() != kInFile) {
    message.bytes.pop_back();
    return std::move(message.bytes);
  }
  std::string bytes(decoded<size_t>(message.bytes), '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        ::pread(message.file.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(done));
    if (count <= 0) fail_errno("read a memory file");
    done += count;
  }
  return bytes;
}

}  // namespace weft
