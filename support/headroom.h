// Checks to make before calling a library that would end the process if it met a limit.
#pragma once

#include <cstddef>
#include <string_view>

namespace weft {

// Each throws with the limit's name. `purpose` is as in "for the network".
void require_descriptors(int count, std::string_view purpose);
void require_address_space(size_t bytes, std::string_view purpose);
void require_threads(int count);

}  // namespace weft
