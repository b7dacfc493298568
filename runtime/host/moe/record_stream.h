// A run of equal records between two ranks, as a part of one call. Only the writer knows how many there are.
// Records are written and read in the link's messages, unless one is longer than a message.
#pragma once

#include <vector>

#include "runtime/monitor/hang_detector.h"
#include "runtime/progress/peer_links.h"

namespace weft::host {

struct StreamEnd {
  PeerLinks& links;
  HangDetector& detector;
  CallId call;
  int peer;
  size_t record_bytes;
};

class RecordWriter {
 public:
  RecordWriter(const StreamEnd& end, size_t count);

  // Calls `fill(index, record)` for as many records as the link has room for. Returns whether any has moved.
  template <class Fill>
  bool write(const Fill& fill) {
    const size_t before = written_ + messages_;
    while (flush() && written_ < count_ && make_room()) {
      fill(written_++, next_);
      next_ += end_.record_bytes;
    }
    return written_ + messages_ != before;
  }
  bool is_done() const { return written_ == count_ && messages_ > 0 && next_ == nullptr; }

 private:
  std::byte* reserve(size_t bytes);
  bool make_room();
  bool flush();

  StreamEnd end_;
  Link& link_;
  size_t room_;  // of a message
  size_t count_;
  size_t written_ = 0;
  size_t messages_ = 0;
  std::byte* next_ = nullptr;  // null unless a message or a long record is being filled or sent
  std::byte* limit_ = nullptr;
  std::vector<std::byte> long_record_;
  size_t sent_of_long_ = 0;
};

class RecordReader {
 public:
  explicit RecordReader(const StreamEnd& end);

  // The next record, or null if it has not come or there is none.
  const std::byte* peek();
  void pop();
  // peek() finds out.
  bool is_done() const { return left_ == 0; }

  // Calls `use(record)` for each that has come. Returns whether any message has.
  template <class Use>
  bool read(const Use& use) {
    const size_t before = messages_;
    for (const std::byte* record = nullptr;
         messages_ - before <= Link::kDepth && (record = peek()) != nullptr; pop())
      use(record);
    return messages_ != before;
  }
  size_t messages() const { return messages_; }

 private:
  bool fetch();

  StreamEnd end_;
  Link& link_;
  size_t left_ = SIZE_MAX;
  size_t messages_ = 0;
  std::span<const std::byte> unread_;
  std::vector<std::byte> long_record_;
};

}  // namespace weft::host
