// An exchange's entries are padded and much alike, and every host gets all of them, so they travel
// compressed.
#pragma once

#include <string>

namespace weft::launcher {

std::string compress_table(const std::string& table);
std::string expand_table(const std::string& compressed);

}  // namespace weft::launcher
