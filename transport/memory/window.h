// Memory with one part for each rank of a Domain, all of which every rank maps. It stays valid when
// the domain, or the process that owns a part, is gone.
#pragma once

#include <cstddef>
#include <vector>

namespace weft {

class Window {
 public:
  Window() = default;
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  virtual ~Window() = default;

  std::byte* mine() const { return mine_; }
  // By local rank, at their addresses in this process. Empty if the peers' cannot be mapped.
  const std::vector<std::byte*>& parts() const { return parts_; }
  // The same list, where the kernels of its kind of memory can read it.
  virtual std::byte* const* list() const { return parts_.data(); }

 protected:
  std::byte* mine_ = nullptr;
  std::vector<std::byte*> parts_;
};

}  // namespace weft
