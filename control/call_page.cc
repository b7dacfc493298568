#include "control/call_page.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "support/error.h"

namespace weft::control {

std::vector<RawCall> CallRing::read(size_t most) const {
  const uint64_t last = written_.load();
  std::vector<RawCall> calls;
  for (uint64_t number = last - std::min<uint64_t>({last, most, kCalls}) + 1; number <= last; ++number) {
    const Slot& slot = slots_[number % kCalls];
    const RawCall call{slot.sequence,     {slot.signature[0], slot.signature[1]},
                       slot.side,         slot.peer,
                       slot.entered,      slot.completed,
                       slot.stalled_since};
    if (slot.number == number) calls.push_back(call);
  }
  return calls;
}

void CallPage::set_gpu(std::string_view bus_id) { gpu_length_ = bus_id.copy(gpu_.data(), gpu_.size()); }

std::string CallPage::gpu() const { return {gpu_.data(), std::min(gpu_length_.load(), gpu_.size())}; }

void UnmapCallPage::operator()(CallPage* page) const { ::munmap(page, sizeof *page); }

FileDescriptor create_call_page() {
  FileDescriptor file = create_memory_file("weft-calls");
  resize_memory_file(file.get(), sizeof(CallPage));
  return file;
}

MappedCallPage map_call_page(const FileDescriptor& file) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0 || status.st_size != sizeof(CallPage)) {
    fail(ErrorCode::internal, "that is not a page of call records");
  }
  void* memory = ::mmap(nullptr, sizeof(CallPage), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) fail_errno("map the page of call records");
  return MappedCallPage(static_cast<CallPage*>(memory));
}

}  // namespace weft::control
