#include "transport/memory/device_window.h"

#include <algorithm>
#include <optional>

#include "support/units.h"

namespace weft::cuda {
namespace {

constexpr auto kHandleType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

// A mapping keeps the memory alive after its handle is released.
class Handle {
 public:
  Handle(const CUmemAllocationProp& properties, size_t bytes) {
    check(Driver::get().create(&handle_, bytes, &properties, 0),
          fmt::format("allocating {} of GPU memory", format_bytes(bytes)).c_str());
  }
  explicit Handle(const FileDescriptor& file) {
    check(Driver::get().import_handle(&handle_, reinterpret_cast<void*>(intptr_t{file.get()}), kHandleType),
          "importing a peer's GPU memory");
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { Driver::get().release(handle_); }

  CUmemGenericAllocationHandle get() const { return handle_; }

 private:
  CUmemGenericAllocationHandle handle_ = 0;
};

}  // namespace

DeviceWindow::DeviceWindow(const Domain& domain, int device, size_t bytes) {
  const Driver& driver = Driver::get();
  std::optional<Handle> mine;
  const std::vector<Message> handles = domain.exchange([&] {
    const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                         .requestedHandleTypes = kHandleType,
                                         .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    size_t granule = 0;
    check(driver.granularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
          "cuMemGetAllocationGranularity");
    // A size too large to round is left for CUDA to refuse.
    const size_t rounded = std::max(round_up(std::max<size_t>(bytes, 1), granule), bytes);
    int file = -1;
    check(driver.export_handle(&file, mine.emplace(properties, rounded).get(), kHandleType, 0),
          "exporting GPU memory");
    return Message{encoded(rounded), FileDescriptor(file)};
  });

  range_.device = device;
  range_.parts = handles.size();
  for (const Message& handle : handles)
    range_.stride = std::max(range_.stride, decoded<size_t>(handle.bytes));
  domain.agree([&] {
    check(driver.reserve_addresses(&range_.start, range_.stride * range_.parts, 0, 0, 0),
          "cuMemAddressReserve");
    for (int peer = 0; peer < domain.size(); ++peer) {
      const auto size = decoded<size_t>(handles[peer].bytes);
      map_part(peer == domain.local_rank() ? mine->get() : Handle(handles[peer].file).get(), size);
    }
    copy_list_to_device();
  });
}

void DeviceWindow::map_part(CUmemGenericAllocationHandle handle, size_t bytes) {
  const CUdeviceptr address = range_.start + parts_.size() * range_.stride;
  check(Driver::get().map(address, bytes, 0, handle, 0), "mapping a peer's GPU memory");
  range_.mapped_bytes.push_back(bytes);
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, range_.device},
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(Driver::get().set_access(address, bytes, &access, 1), "gaining access to a peer's GPU memory");
  parts_.push_back(reinterpret_cast<std::byte*>(address));
}

DeviceWindow::Range::~Range() {
  if (start == 0) return;
  release_when_idle(device, [&] {
    for (size_t part = 0; part < mapped_bytes.size(); ++part) {
      Driver::get().unmap(start + part * stride, mapped_bytes[part]);
    }
    Driver::get().free_addresses(start, stride * parts);
  });
}

}  // namespace weft::cuda
