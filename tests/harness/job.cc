#include "tests/harness/job.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <set>
#include <span>

#include "tests/harness/forced_algorithm.h"

// Only in a build for coverage, whose counts _exit() would lose.
extern "C" [[gnu::weak]] void __gcov_dump();  // NOLINT

namespace weft::testing {

// A store that only grows, in memory that forked ranks share.
class Board {
 public:
  void set(const std::string& key, const void* value, size_t bytes) {
    Entry& entry = entries_.at(count_++);
    key.copy(entry.key.data(), entry.key.size() - 1);
    entry.offset = used_.fetch_add(bytes);
    if (bytes > 0) std::memcpy(&values_.at(entry.offset + bytes) - bytes, value, bytes);
    entry.ready = true;
  }

  bool get(const std::string& key, void* value, size_t bytes) const {
    for (size_t index = count_; index-- > 0;) {
      const Entry& entry = entries_.at(index);
      if (!entry.ready || key != entry.key.data()) continue;
      if (bytes > 0) std::memcpy(value, &values_[entry.offset], bytes);
      return true;
    }
    return false;
  }

  void await(const std::string& event, Seconds limit = Seconds(120)) const {
    const Deadline deadline(limit);
    while (!get(event, nullptr, 0)) {
      if (deadline.expired()) throw std::runtime_error("nobody posted " + event);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

 private:
  struct Entry {
    std::atomic<bool> ready;
    std::array<char, 64> key;
    size_t offset;
  };
  std::atomic<size_t> count_;
  std::atomic<size_t> used_;
  std::array<Entry, 1 << 16> entries_;
  std::array<std::byte, 64 << 20> values_;
};

weft_options Rank::options() {
  name_ = fmt::format("test{}", communicators_++);
  return {.struct_size = sizeof(weft_options),
          .name = name_.c_str(),
          .timeout_seconds = shape_.timeout_seconds,
          .reproducible = shape_.reproducible,
          .max_blocks = shape_.max_blocks,
          .algorithm = shape_.algorithm.c_str(),
          .rank = index_,
          .size = shape_.ranks,
          .context = &board_,
          .store_set =
              [](void* board, const char* key, const void* value, size_t bytes) {
                static_cast<Board*>(board)->set(key, value, bytes);
                return 0;
              },
          .store_get = [](void* board, const char* key, void* value, size_t bytes) -> int {
            return static_cast<Board*>(board)->get(key, value, bytes);
          }};
}

void Rank::post(const std::string& event) const { board_.set(event, nullptr, 0); }
void Rank::await(const std::string& event) const { board_.await(event); }

void Rank::meet(const std::string& event, int absent) const {
  post(fmt::format("{} {}", event, index_));
  for (int peer = 0; peer < size(); ++peer) {
    if (peer != absent) await(fmt::format("{} {}", event, peer));
  }
}

static void set_environment(JobShape& shape, int rank) {
  for (std::string& entry : shape.environment) ::putenv(entry.data());
  if (!shape.agents) ::setenv("WEFT_AGENT", "off", 1);
  if (shape.hosts.empty()) return;
  ::setenv("WEFT_HOST_ID", std::to_string(shape.hosts.at(rank)).c_str(), 1);
  ::setenv("UCX_NET_DEVICES", "lo", 0);
  if (shape.algorithm == "rail-ucx") ::setenv("WEFT_UCX_TCP", "1", 1);
  ::setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  // NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts.
  ::setenv("NCCL_HOSTID", std::to_string(rank).c_str(), 1);
}

Job::Job(JobShape shape, const std::function<void(Rank&)>& body)
    : shape_(std::move(shape)),
      board_(static_cast<Board*>(
          ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
  std::fflush(nullptr);
  for (int index = 0; index < shape_.ranks; ++index) {
    if (shape_.as == RanksAs::threads) {
      threads_.emplace_back([this, index, body] { run_rank(index, body); });
    } else if (const pid_t pid = ::fork(); pid != 0) {
      pids_.push_back(pid);
    } else {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      set_environment(shape_, index);
      run_rank(index, body);
      std::fflush(nullptr);
      if (__gcov_dump != nullptr) __gcov_dump();
      ::_exit(::testing::Test::HasFailure());
    }
  }
}

Job::~Job() {
  threads_.clear();
  for (size_t index = 0; index < pids_.size(); ++index) {
    if (pids_[index] == 0) continue;
    int status = -1;
    ::waitpid(pids_[index], &status, 0);
    EXPECT_EQ(status, 0) << "the wait status of rank " << index;
  }
  if (board_->get("a plan ran", nullptr, 0)) {
    EXPECT_TRUE(board_->get("the forced plan ran", nullptr, 0)) << "no call followed " << shape_.algorithm;
  }
  ::munmap(board_, sizeof(Board));
}

void Job::await(const std::string& event, Seconds limit) const { board_->await(event, limit); }
void Job::post(const std::string& event) const { board_->set(event, nullptr, 0); }

void Job::signal(int rank, int number) {
  ::kill(pids_.at(rank), number);
  if (number == SIGKILL) ::waitpid(std::exchange(pids_[rank], 0), nullptr, 0);
}

void Job::run_rank(int index, const std::function<void(Rank&)>& body) {
  SCOPED_TRACE(fmt::format("rank {} of {}", index, shape_.ranks));
  if (!shape_.algorithm.empty()) {
    observe_plans = [this, said = std::set<bool>()](std::string_view name) mutable {
      const bool is_forced = name == shape_.algorithm;
      if (said.insert(is_forced).second) post(is_forced ? "the forced plan ran" : "a plan ran");
    };
  }
  try {
    Rank rank(index, shape_, *board_);
    body(rank);
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

Error error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  ADD_FAILURE() << "the call succeeded";
  return {WEFT_OK, ""};
}

}  // namespace weft::testing
