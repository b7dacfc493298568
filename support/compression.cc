#include "support/compression.h"

#include <zstd.h>

#include "support/error.h"

namespace weft {
namespace {

size_t checked_size(size_t result) {
  if (ZSTD_isError(result)) fail(ErrorCode::internal, "a table of start-up: {}", ZSTD_getErrorName(result));
  return result;
}

}  // namespace

std::string compress(std::string_view bytes) {
  std::string compressed(ZSTD_compressBound(bytes.size()), '\0');
  compressed.resize(checked_size(
      ZSTD_compress(compressed.data(), compressed.size(), bytes.data(), bytes.size(), ZSTD_CLEVEL_DEFAULT)));
  compressed.shrink_to_fit();
  return compressed;
}

std::string expand(std::string_view compressed) {
  std::string bytes(checked_size(ZSTD_getFrameContentSize(compressed.data(), compressed.size())), '\0');
  checked_size(ZSTD_decompress(bytes.data(), bytes.size(), compressed.data(), compressed.size()));
  return bytes;
}

}  // namespace weft
