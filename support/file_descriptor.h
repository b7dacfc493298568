// File descriptors, memory files, and the limit on both.
#pragma once

#include <string_view>
#include <utility>

namespace weft {

class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int fd) : fd_(fd) {}
  // Takes a system call's result; if that is negative, throws "cannot <action>: ...".
  FileDescriptor(int fd, std::string_view action);
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Memory that can be passed to another process. It counts against the limit on file size.
FileDescriptor create_memory_file(const char* name);
// Throws where the kernel would send SIGXFSZ.
void resize_memory_file(int file, size_t bytes);

// How many more descriptors this process can open, counted up to `enough`.
int spare_descriptors(int enough);

// Takes those of descriptors 0 to 2 that are closed, so that no socket gets one and is then printed to.
// Reading and writing them still fails.
void reserve_standard_descriptors();

// To the hard limit.
void raise_file_limit();

}  // namespace weft
