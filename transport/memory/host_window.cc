#include "transport/memory/host_window.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>

#include "support/log.h"
#include "support/units.h"

namespace weft {

class HostWindow::Mapping {
 public:
  Mapping(int file, size_t bytes)
      : address_(::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)), bytes_(bytes) {
    if (address_ == MAP_FAILED) fail_errno(fmt::format("map {} of shared memory", format_bytes(bytes)));
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { ::munmap(address_, bytes_); }

  std::byte* data() const { return static_cast<std::byte*>(address_); }

 private:
  void* address_;
  size_t bytes_;
};

namespace {

// Ranks that are threads of one process share one mapping: ThreadSanitizer sees no race between two.
std::shared_ptr<HostWindow::Mapping> map_once(int file, size_t bytes) {
  static std::mutex mutex;
  static std::map<std::pair<dev_t, ino_t>, std::weak_ptr<HostWindow::Mapping>> mappings;

  struct stat status{};
  if (::fstat(file, &status) != 0) fail_errno("identify shared memory");
  const std::scoped_lock lock(mutex);
  std::erase_if(mappings, [](const auto& entry) { return entry.second.expired(); });
  auto& known = mappings[{status.st_dev, status.st_ino}];
  std::shared_ptr<HostWindow::Mapping> mapping = known.lock();
  if (!mapping) known = mapping = std::make_shared<HostWindow::Mapping>(file, bytes);
  return mapping;
}

// Pages are allocated when first touched, so an impossible size would otherwise end in the OOM killer.
void check_fits(size_t bytes) {
  const auto memory = static_cast<size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  if (bytes > memory) {
    fail(ErrorCode::out_of_memory, "cannot allocate {} of shared memory: this host has {}",
         format_bytes(bytes), format_bytes(memory));
  }
}

}  // namespace

HostWindow::HostWindow(const Domain& domain, size_t bytes, Pages pages) {
  const std::vector<Message> requests = domain.exchange([&] {
    check_fits(bytes);
    Message request{encoded(round_up(std::max<size_t>(bytes, 1), ::sysconf(_SC_PAGESIZE)))};
    if (domain.local_rank() == 0) request.file = create_memory_file("weft");
    return request;
  });

  std::vector<size_t> offsets;
  size_t total = 0;
  for (const Message& request : requests) {
    offsets.push_back(total);
    total += decoded<size_t>(request.bytes);
  }
  const int file = requests.front().file.get();
  domain.agree([&] {
    check_fits(total);
    if (domain.local_rank() == 0) resize_memory_file(file, total);
    mapping_ = map_once(file, total);
    ::madvise(mapping_->data(), total, pages == Pages::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  });
  for (const size_t offset : offsets) parts_.push_back(mapping_->data() + offset);
  mine_ = parts_[domain.local_rank()];
}

void make_private(std::span<std::byte> memory) noexcept {
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const size_t lead = reinterpret_cast<uintptr_t>(memory.data()) % page;
  std::byte* const first = memory.data() - lead;
  const size_t bytes = round_up(lead + memory.size(), page);
  void* const copy = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy != MAP_FAILED) {
    std::memcpy(copy, first, bytes);
    if (::mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, first) != MAP_FAILED) return;
    ::munmap(copy, bytes);
  }
  warn("out of memory for a copy of the buffer at {}, to which a stopped rank may still write; free it",
       static_cast<void*>(memory.data()));
}

}  // namespace weft
