// One anonymous file that holds all the parts, in order, each on its own pages and filled with zeros. It has
// no name, so it needs no room in /dev/shm and vanishes with its last user.
#pragma once

#include <memory>
#include <span>

#include "transport/memory/domain.h"
#include "transport/memory/window.h"

namespace weft {

class HostWindow final : public Window {
 public:
  // Huge pages are a hint, for memory that will be used densely.
  enum class Pages { small, huge };

  // Collective. Ranks may ask for different sizes.
  HostWindow(const Domain& domain, size_t bytes, Pages pages = Pages::small);

  class Mapping;

 private:
  std::shared_ptr<Mapping> mapping_;
};

// Replaces the pages under some of a window's memory by a copy that peers do not map.
void make_private(std::span<std::byte> memory) noexcept;

}  // namespace weft
