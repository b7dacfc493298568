// Text in a struct that travels as its bytes. What does not fit is cut off.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace weft {

template <size_t Size>
class FixedText {
 public:
  FixedText() = default;
  FixedText(std::string_view text) { text.copy(letters_.data(), Size); }

  std::string str() const {
    const std::string_view all(letters_.data(), Size);
    return std::string(all.substr(0, all.find('\0')));
  }

 private:
  std::array<char, Size> letters_{};
};

}  // namespace weft
