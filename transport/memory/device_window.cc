#include "transport/memory/device_window.h"

#include <algorithm>

#include "support/codec.h"

namespace weft::cuda {

DeviceWindow::DeviceWindow(const Domain& domain, int device, size_t bytes) {
  using Exported = PhysicalMemory::Exported;
  std::optional<PhysicalMemory> mine;
  const std::vector<Message> handles = domain.exchange([&] {
    Message message;
    mine.emplace(PhysicalMemory::create(device, bytes, domain.spans_hosts()));
    message.bytes = encoded(mine->export_to(domain.spans_hosts(), message.file));
    return message;
  });

  for (const Message& handle : handles) stride_ = std::max(stride_, decoded<Exported>(handle.bytes).bytes);
  domain.agree([&] {
    range_.emplace(device, stride_ * handles.size());
    for (int peer = 0; peer < domain.size(); ++peer) {
      const auto& [exported, file] = handles[peer];
      parts_.push_back(
          peer == domain.local_rank()
              ? mine_ = range_->map(peer * stride_, *mine)
              : range_->map(peer * stride_, PhysicalMemory::import(decoded<Exported>(exported), file)));
    }
    copy_list_to_device();
  });
}

DeviceWindow::DeviceWindow(int device, size_t bytes) {
  if (!PhysicalMemory::can_export(device)) {
    plain_ = allocate_on_device(std::max<size_t>(bytes, 1));
    mine_ = plain_.get();
    return;
  }
  const PhysicalMemory memory = PhysicalMemory::create(device, bytes, false);
  mine_ = range_.emplace(device, memory.bytes()).map(0, memory);
}

}  // namespace weft::cuda
