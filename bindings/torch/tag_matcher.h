// Matches the messages that come to a rank with its receives, by source and tag.
//
// Messages from one peer come in order, so its line reads a header, and then the tensor: straight into the
// oldest receive that fits, or else into a buffer, to get at the messages behind it. A line rests while no
// receive could be for it, so a program that receives in the order of its sends never needs a buffer.
#pragma once

#include <condition_variable>
#include <map>
#include <thread>

#include "call.h"
#include "group.h"

namespace weft::pytorch {

// Thread-safe. A thread that waits for a receive moves its line, and a thread of the matcher moves the
// others.
class TagMatcher {
 public:
  // It stays in place, and so does its call, until it is done.
  struct Receive {
    Receive(const Message& wanted, const Call& owner) : message(wanted), call(owner) {}

    const Message& message;
    const Call& call;
    int source = message.peer;  // once it is matched, a rank
    uint64_t number = 0;
    std::chrono::milliseconds timeout{};
    std::exception_ptr failure;
    std::atomic<bool> is_done = false;
  };

  TagMatcher(std::shared_ptr<Group> group, int rank, int size);

  // Throws if no receive can be posted. After this, whatever goes wrong is a receive's failure.
  void open();
  void post(Receive& receive);
  // These three are as weft_test, weft_test_for and weft_wait.
  bool test(Receive& receive);
  bool test_for(Receive& receive, std::chrono::milliseconds limit) { return wait_for(receive, limit); }
  void wait(Receive& receive);

  // Before the group is closed: completes the receives whose messages have come.
  void flush();
  // After that: the others fail.
  void close();

 private:
  using Clock = std::chrono::steady_clock;
  using Limit = std::optional<std::chrono::milliseconds>;
  using Lock = std::unique_lock<std::mutex>;

  struct Line {
    int peer = 0;
    Header header{};
    bool has_header = false;
    // Where the tensor goes, once that is decided.
    Receive* receive = nullptr;
    at::Tensor buffer;
    weft_request* request = nullptr;
    std::chrono::milliseconds request_timeout{};
    bool is_attended = false;  // by a thread that has released the mutex
    size_t early_bytes = 0;
    Clock::time_point early_changed;
  };
  // A message that came before its receive.
  struct Early {
    uint64_t number;
    at::Tensor tensor;
  };
  using Posted = std::multimap<std::pair<int, int64_t>, Receive*>;  // by source and tag

  Line& line_of(int peer);
  const Receive* wanted_from(int peer) const;
  Receive* take_posted(int peer, int64_t tag);
  bool take_early(Receive& receive);
  void deliver(Receive& receive, const at::Tensor& tensor);

  bool begin(Line& line, bool is_awaited, Lock* blocking = nullptr);
  void end(Line& line, weft_status status);
  void fail(Line& line, c10::function_ref<void(const Receive&)> raise);
  void advance(Line& line, bool is_awaited = false);
  bool advance_all(bool is_awaited = false);
  bool attend(Line& line, Limit limit, Lock& lock);
  bool wait_for(Receive& receive, Limit limit);
  void look_for_lost_peers(Lock& lock);
  void serve(const std::stop_token& stop);

  std::shared_ptr<Group> group_;
  int rank_;
  int size_;

  std::mutex mutex_;
  std::map<int, Line> lines_;
  Posted posted_;
  std::multimap<std::pair<int64_t, int>, Early> early_;  // by tag and source
  uint64_t changes_ = 0;                                 // also numbers the receives and the early messages
  int last_source_ = 0;                                  // of a receive from any, so that all get their turn
  bool is_dormant_ = false;
  std::condition_variable_any stirred_;
  std::jthread thread_;
};

}  // namespace weft::pytorch
