// Random values from the kernel, fit for secrets.
#pragma once

#include <cstdint>
#include <string>

namespace weft {

uint64_t random_number();
// Sixteen hexadecimal digits for each word.
std::string random_text(int words);

}  // namespace weft
