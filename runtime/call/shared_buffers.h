// The caller's buffers that a communicator's ranks all map. Thread-safe.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "runtime/call/call.h"
#include "topology/model/placement.h"
#include "transport/memory/window.h"

namespace weft {

class SharedBuffers {
 public:
  // Ranks may give different ones.
  struct Sizes {
    size_t mine;
    size_t least;
  };
  struct Found {
    std::shared_ptr<Window> window;
    size_t offset;
    size_t common_bytes;  // that every part has from there
  };

  SharedBuffers();
  SharedBuffers(const SharedBuffers&) = delete;
  SharedBuffers& operator=(const SharedBuffers&) = delete;
  ~SharedBuffers();

  // Every rank adds the same buffers in the same order.
  // An allocation belongs to the process until free_allocation, and may outlive the communicator.
  std::byte* add_allocation(std::shared_ptr<Window> window, Sizes sizes, MemoryKind memory);
  void add_registration(const std::shared_ptr<Window>& window, Sizes sizes);

  bool is_registered(const std::byte* address) const;
  void remove_registration(const std::byte* address);

  CallPlacement locate(const Call& call, int ranks, MemoryKind memory) const;
  BufferPlacement locate(std::span<const std::byte> buffer, MemoryKind memory) const;
  // Throws ErrorCode::invalid_argument for any other memory.
  Found window_at(const std::byte* address) const;

  // An allocation that belongs to no communicator.
  static std::byte* keep_allocation(std::shared_ptr<Window> window, size_t bytes);
  // It also ends this process's registrations inside it. Throws ErrorCode::invalid_argument for any address
  // that is not an allocation's.
  static void free_allocation(const std::byte* address);

 private:
  struct Entry {
    uint32_t number;
    Sizes sizes;
    MemoryKind memory;
    std::weak_ptr<Window> window;
  };

  void add(const std::shared_ptr<Window>& window, Sizes sizes, MemoryKind memory);
  BufferPlacement find(const std::byte* address, size_t bytes, MemoryKind memory) const;

  std::atomic<uint32_t> added_ = 0;
  mutable std::mutex mutex_;
  std::map<const std::byte*, Entry> entries_;
  std::map<const std::byte*, std::shared_ptr<Window>> registrations_;
};

}  // namespace weft
