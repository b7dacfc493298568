// Tells of another process's end at the cost of one descriptor, however many communicators the two share.
#pragma once

#include <atomic>
#include <memory>

#include "support/file_descriptor.h"

namespace weft {

// The reading end of a pipe that nobody writes to, and that only the other process holds open. Unlike a
// process id, it works across namespaces. Thread-safe.
class Lifeline {
 public:
  // This process's own, to be sent to a peer.
  static FileDescriptor offer();
  // For what a peer has offered. All offers of one process give the same lifeline.
  static std::shared_ptr<const Lifeline> accept(FileDescriptor offered);
  // Brings is_cut() of all lifelines up to date, or to within a few milliseconds.
  static void refresh_all();
  // The living processes of this host that share a communicator with this one, which is among them.
  static int count_uncut();

  explicit Lifeline(FileDescriptor pipe) : pipe_(std::move(pipe)) {}

  bool is_cut() const { return is_cut_; }

 private:
  FileDescriptor pipe_;
  std::atomic<bool> is_cut_ = false;
};

}  // namespace weft
