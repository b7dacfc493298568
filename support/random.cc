#include "support/random.h"

#include <sys/random.h>

#include "support/error.h"

namespace weft {

uint64_t random_number() {
  uint64_t number = 0;
  if (::getrandom(&number, sizeof number, 0) < 0) fail_errno("draw a random number");
  return number;
}

std::string random_text(int words) {
  std::string text;
  for (int word = 0; word < words; ++word) text += fmt::format("{:016x}", random_number());
  return text;
}

}  // namespace weft
