#include "transport/network/tcp/message_stream.h"

#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <cstring>

#include "transport/network/messages/crc32c.h"

namespace weft::network {
namespace {

constexpr size_t kMostMessagesInAWrite = 16;
// The kernel's copy then finds in the cache what the checksum has just read.
constexpr size_t kMostBytesInAWrite = 512 * kKiB;
// One call fetches a short message whole. Of a large one, this much is copied twice.
constexpr size_t kReadAhead = 16 * kKiB + sizeof(Header) + NetworkLink::kLabelBytes;
// Then other sockets get their turn, and the caller folds what is still in the cache.
constexpr size_t kMostBytesInARead = 512 * kKiB;

}  // namespace

void StreamWriter::push(MessageRef message, uint32_t confirmed) {
  Header header = message->header;
  header.confirmed = confirmed;
  queue_.push_back({header, std::move(message)});
}

int StreamWriter::write(int socket, bool with_checksums) {
  while (written_ < queue_.size()) {
    std::array<iovec, 3 * kMostMessagesInAWrite> parts;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    size_t count = 0;
    size_t bytes = 0;
    size_t skip = offset_;
    const auto add = [&](void* start, size_t length) {
      const size_t skipped = std::min(skip, length);
      skip -= skipped;
      if (skipped == length) return;
      parts[count++] = {static_cast<std::byte*>(start) + skipped, length - skipped};
      bytes += length - skipped;
    };
    for (size_t index = written_;
         index < std::min(queue_.size(), written_ + kMostMessagesInAWrite) && bytes < kMostBytesInAWrite;
         ++index) {
      auto& [header, message, is_sealed] = queue_[index];
      if (!std::exchange(is_sealed, true)) seal(header, *message, with_checksums);
      add(&header, sizeof header);
      add(message->payload.get(), header.label_bytes());
      add(message->body, header.body_bytes());
    }
    const msghdr all{.msg_iov = parts.data(), .msg_iovlen = count};
    const ssize_t sent = ::sendmsg(socket, &all, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0) return errno == EAGAIN || errno == EINTR ? 0 : errno;
    offset_ += sent;
    for (; written_ < queue_.size() && offset_ >= sizeof(Header) + queue_[written_].header.bytes; ++written_)
      offset_ -= sizeof(Header) + queue_[written_].header.bytes;
    if (static_cast<size_t>(sent) < bytes) break;
  }
  return 0;
}

void StreamWriter::drop_written() {
  queue_.erase(queue_.begin(), queue_.begin() + static_cast<ptrdiff_t>(std::exchange(written_, 0)));
}

bool StreamWriter::holds(uint32_t up_to_sequence) const {
  return std::ranges::any_of(queue_, [&](const Entry& entry) {
    return entry.header.is_numbered() && !is_after(entry.header.sequence, up_to_sequence);
  });
}

// Its start is null for bytes that are passed over.
std::span<std::byte> StreamReader::next_part() {
  if (offset_ < sizeof header_) return std::as_writable_bytes(std::span(&header_, 1)).subspan(offset_);
  const size_t at = offset_ - sizeof header_;
  const size_t label = header_.label_bytes();
  if (!message_) return {static_cast<std::byte*>(nullptr), header_.bytes - at};
  if (at < label) return {message_->payload.get() + at, label - at};
  return {message_->body + (at - label), header_.bytes - at};
}

StreamReader::Result StreamReader::read(int socket, Path& path, std::mutex& pool_mutex) {
  std::array<std::byte, kReadAhead> ahead;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (size_t total = 0; total < kMostBytesInARead;) {
    // A body goes straight to its place. What follows it is probably the start of another large message.
    const bool is_in_body = message_ && offset_ >= sizeof header_ + header_.label_bytes();
    const std::span<std::byte> body = is_in_body ? next_part() : std::span<std::byte>();
    std::array<iovec, 2> parts{
        {{body.data(), body.size()},
         {ahead.data(), is_in_body ? sizeof header_ + NetworkLink::kLabelBytes : ahead.size()}}};
    msghdr all{.msg_iov = parts.data() + !is_in_body, .msg_iovlen = parts.size() - !is_in_body};
    const ssize_t received = ::recvmsg(socket, &all, MSG_DONTWAIT);
    if (received < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (received <= 0) {
      error_ = received < 0 ? errno : 0;
      return Result::closed;
    }
    const auto bytes = static_cast<size_t>(received);
    const size_t of_body = std::min(bytes, body.size());
    offset_ += of_body;
    if (!consume(std::span(ahead).first(bytes - of_body), path, pool_mutex)) return Result::damaged;
    if (bytes < body.size() + parts[1].iov_len) break;
    total += bytes;
  }
  return Result::more_later;
}

bool StreamReader::consume(std::span<const std::byte> bytes, Path& path, std::mutex& pool_mutex) {
  for (;;) {
    if (offset_ >= sizeof header_ && offset_ == sizeof header_ + header_.bytes) {
      if (message_ && !is_intact(*message_)) return false;
      if (message_) path.arrived.push_back(std::move(message_));
      offset_ = 0;
    }
    if (bytes.empty()) return true;
    const std::span<std::byte> part = next_part();
    const size_t count = std::min(part.size(), bytes.size());
    if (part.data() != nullptr) std::memcpy(part.data(), bytes.data(), count);
    bytes = bytes.subspan(count);
    offset_ += count;
    if (offset_ != sizeof header_) continue;
    if (!is_intact(header_)) return false;
    const std::scoped_lock lock(pool_mutex);
    message_ = path.owner->room_for(header_);
  }
}

}  // namespace weft::network
