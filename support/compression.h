// Zstandard, for the tables of start-up, whose entries repeat each other.
#pragma once

#include <string>
#include <string_view>

namespace weft {

std::string compress(std::string_view bytes);
std::string expand(std::string_view compressed);

}  // namespace weft
