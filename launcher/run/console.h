#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "launcher/messages.h"

namespace weft::launcher {

// Writes the ranks' output and the launcher's own, in order. It has a thread, so that a reader that stalls
// holds up the ranks that write, and not the coordinator.
class Console {
 public:
  struct Options {
    bool tag = false;              // "[3] " before each line
    std::filesystem::path folder;  // if set, a rank's output goes to rank-N.out and rank-N.err there
  };

  // Throws ErrorCode::invalid_argument if the folder cannot be made.
  explicit Console(Options options);

  // `written` is called on the console's thread.
  void print(Output output, std::function<void()> written = {});
  void say(const std::string& line);

  bool is_terminal() const;
  // Whether the reader of standard output has gone, as `head` does.
  bool is_closed() const { return closed_; }
  // Whether some output could not be written where it was meant to go, for another reason. That is said once.
  bool has_failed() const { return failed_; }
  // Waits at most `limit` for all that is queued to be written, and says whether it is.
  bool flush(Seconds limit);

 private:
  struct Item {
    Output output;
    std::function<void()> written;
  };
  struct Stream {
    int fd;
    std::optional<int> unfinished;  // the rank whose line is
    bool has_failed = false;
  };

  void run(const std::stop_token& stop);
  void to_stream(const Output& output);
  void to_file(const Output& output);
  // With errno set.
  void note_failure(const std::string& place, const char* consequence);

  Options options_;
  std::array<Stream, 2> streams_;
  std::map<std::pair<int, bool>, FileDescriptor> files_;
  std::atomic<bool> closed_ = false;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<Item> queue_;  // with the one that is being written
  std::jthread thread_;     // writes all that is queued before it ends
};

}  // namespace weft::launcher
