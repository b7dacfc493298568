// What the windows on GPU memory share.
#pragma once

#include "transport/memory/cuda_calls.h"
#include "transport/memory/window.h"

namespace weft::cuda {

class GpuWindow : public Window {
 public:
  std::byte* const* list() const final { return reinterpret_cast<std::byte* const*>(list_.get()); }
  // For a rank that is a domain by itself.
  void list_only_mine() {
    parts_ = {mine_};
    copy_list_to_device();
  }

 protected:
  // Once all parts are mapped.
  void copy_list_to_device() { list_ = copy_to_device(std::as_bytes(std::span(parts_))); }

 private:
  DeviceMemory list_;
};

}  // namespace weft::cuda
