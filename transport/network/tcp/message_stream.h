// Messages as a socket's stream of bytes: each is its header and then its payload. The two directions share
// nothing, so two threads can drive them at once.
#pragma once

#include <mutex>

#include "transport/network/messages/path.h"

namespace weft::network {

class StreamWriter {
 public:
  void push(MessageRef message, uint32_t confirmed);
  // Until the socket is full. Returns errno, or 0. It leaves the pool alone.
  int write(int socket, bool with_checksums);
  void drop_written();

  bool is_empty() const { return queue_.empty(); }
  bool holds(uint32_t up_to_sequence) const;

 private:
  struct Entry {
    Header header;
    MessageRef message;
    bool is_sealed = false;
  };

  std::vector<Entry> queue_;
  size_t written_ = 0;  // entries
  size_t offset_ = 0;   // in the next one
};

class StreamReader {
 public:
  enum class Result { more_later, closed, damaged };

  // Until the socket is empty, or for half a megabyte. Whole messages go to `path.arrived`. It holds
  // `pool_mutex` while it asks the path's owner for room, and otherwise leaves the pool alone.
  Result read(int socket, Path& path, std::mutex& pool_mutex);

  int error() const { return error_; }  // of a socket that has closed; 0 if its peer closed it
  bool has_large_messages() const { return header_.is_large(); }

 private:
  // False if a checksum is wrong.
  bool consume(std::span<const std::byte> bytes, Path& path, std::mutex& pool_mutex);
  std::span<std::byte> next_part();

  Header header_{};
  MessageRef message_;  // null while a header, or a payload that has come before, is read
  size_t offset_ = 0;   // from the start of the header
  int error_ = 0;
};

}  // namespace weft::network
