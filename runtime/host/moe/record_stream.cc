#include "runtime/host/moe/record_stream.h"

#include <cstring>

namespace weft::host {
namespace {

// The start of each message. An empty run is one message too.
struct Label {
  CallId call;
  uint64_t count;
};

}  // namespace

RecordWriter::RecordWriter(const StreamEnd& end, size_t count)
    : end_(end),
      link_(end.links.link(end.peer, end.call.channel)),
      room_(end.links.payload_bytes(end.peer) - sizeof(Label::count)),
      count_(count),
      long_record_(count > 0 && end.record_bytes > room_ ? end.record_bytes : 0) {}

std::byte* RecordWriter::reserve(size_t bytes) {
  if (end_.links.departure(end_.peer)) return nullptr;  // the link would drop the message without a word
  std::byte* const message = link_.reserve(sizeof(Label) + bytes);
  if (message == nullptr) return nullptr;
  const Label label{end_.call, count_};
  std::memcpy(message, &label, sizeof label);
  return message + sizeof label;
}

bool RecordWriter::make_room() {
  if (next_ != nullptr) return true;
  const size_t bytes =
      std::clamp<size_t>(room_ / end_.record_bytes, 1, count_ - written_) * end_.record_bytes;
  next_ = long_record_.empty() ? reserve(bytes) : long_record_.data();
  if (next_ != nullptr) limit_ = next_ + bytes;
  return next_ != nullptr;
}

// Sends what is full. False while some of that has to wait.
bool RecordWriter::flush() {
  if (count_ == 0 && messages_ == 0) next_ = limit_ = reserve(0);
  if (next_ == nullptr || next_ != limit_) return true;
  do {
    if (!long_record_.empty()) {
      const size_t bytes = std::min(room_, long_record_.size() - sent_of_long_);
      std::byte* const body = reserve(bytes);
      if (body == nullptr) return false;
      std::memcpy(body, &long_record_[sent_of_long_], bytes);
      sent_of_long_ += bytes;
    }
    link_.send();
    ++messages_;
  } while (sent_of_long_ < long_record_.size());
  sent_of_long_ = 0;
  next_ = nullptr;
  return true;
}

RecordReader::RecordReader(const StreamEnd& end)
    : end_(end), link_(end.links.link(end.peer, end.call.channel)) {}

bool RecordReader::fetch() {
  const std::span<const std::byte> message = link_.peek();
  if (message.empty()) return false;
  Label label{};
  std::memcpy(static_cast<void*>(&label), message.data(), std::min(sizeof label, message.size()));
  if (label.call != end_.call) {
    end_.detector.mismatches().report(end_.call, end_.peer, label.call);
    return false;
  }
  if (messages_++ == 0) left_ = label.count;
  unread_ = message.subspan(sizeof label);
  return true;
}

const std::byte* RecordReader::peek() {
  while (!is_done()) {
    if (!unread_.empty()) return unread_.data();
    if (long_record_.size() == end_.record_bytes) return long_record_.data();
    if (!fetch()) break;
    if (unread_.size() >= end_.record_bytes) continue;
    long_record_.insert(long_record_.end(), unread_.begin(), unread_.end());
    unread_ = {};
    link_.release();
  }
  return nullptr;
}

void RecordReader::pop() {
  --left_;
  if (unread_.empty()) return long_record_.clear();
  unread_ = unread_.subspan(end_.record_bytes);
  if (unread_.empty()) link_.release();
}

}  // namespace weft::host
