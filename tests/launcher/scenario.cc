// scenario NAME [KEY=VALUE...]: a rank for the launcher's tests. It prints what it has seen, a line at a
// time.
#include <fmt/format.h>
#include <unistd.h>
#include <weft/weft.hpp>

#include <algorithm>
#include <array>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <map>
#include <numeric>
#include <thread>
#include <vector>

#include "support/deadline.h"
#include "tests/harness/device.h"

#ifdef WEFT_HAS_CUDA
#include "tests/runtime/cuda/graph.h"
#endif

namespace {

using weft::Communicator;

constexpr int kWrongSum = 3;
constexpr int kNoGpu = 77;
constexpr int kStepsAfterShrink = 20;

std::map<std::string, std::string> arguments;
bool holds_up_its_stream = false;

int number(const std::string& key, int otherwise) {
  return arguments.contains(key) ? std::stoi(arguments[key]) : otherwise;
}

// Whether the file that the argument names has been made.
bool exists(const std::string& key) { return ::access(arguments[key].c_str(), F_OK) == 0; }

// Pretend hosts share this clock.
double now() { return weft::Seconds(weft::Clock::now().time_since_epoch()).count(); }

void say(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

// Wherever the process then is.
void signal_in(int microseconds, int signal) {
  sigevent event{.sigev_signo = signal, .sigev_notify = SIGEV_SIGNAL};
  timer_t timer{};
  const itimerspec when{.it_value = {0, 1000L * microseconds + 1}};
  if (::timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 || ::timer_settime(timer, 0, &when, nullptr) != 0)
    std::abort();
}

// Throws CUDA's error, not Weft's, unless the stream drains and the context is still usable.
void reduce_on_gpu([[maybe_unused]] Communicator& comm, [[maybe_unused]] std::vector<int>& data) {
#ifdef WEFT_HAS_CUDA
  const weft::testing::Device device(comm, WEFT_MEMORY_CUDA);
  const std::shared_ptr<int> buffer = device.upload(data);
  const auto call = [&] { comm.all_reduce(std::span(buffer.get(), data.size()), WEFT_SUM, device.stream()); };
  const auto block = [](void*) { std::this_thread::sleep_for(std::chrono::minutes(10)); };
  if (holds_up_its_stream) cudaLaunchHostFunc(static_cast<cudaStream_t>(device.stream()), block, nullptr);
  std::optional<weft::testing::Graph> graph;
  arguments.contains("graph") ? graph.emplace(device.stream(), call).launch() : call();
  data = device.download(buffer.get(), data.size());
  device.finish();
#endif
}

// `members` are the communicator's ranks as the job first numbered them. Ranks at different steps get a wrong
// sum.
void check_sum(Communicator& comm, const std::vector<int>& members, int step, size_t count) {
  std::vector<int> data(count, members[comm.rank()] + 100 * (step % 1000));
  arguments.contains("gpu") ? reduce_on_gpu(comm, data) : comm.all_reduce(data);
  const int sum = std::accumulate(members.begin(), members.end(), 100 * (step % 1000) * comm.size());
  if (std::ranges::count(data, sum) == std::ssize(data)) return;
  if (arguments.contains(
          "gpu")) {  // NCCL may complete a mismatched call before the signature check has seen it
    std::this_thread::sleep_for(std::chrono::seconds(3));
    comm.check_error();
  }
  std::exit(kWrongSum);
}

std::vector<int> ranks_of(int size, int first = 0, int stride = 1) {
  std::vector<int> ranks(size);
  for (int at = 0; at < size; ++at) ranks[at] = first + at * stride;
  return ranks;
}

// Start-up keeps the default timeout, however busy the machine is.
Communicator split(Communicator& world, const char* name, int color = 0) {
  return world.split(color, 0, {.name = name, .timeout_seconds = static_cast<double>(number("timeout", 60))});
}

// Returns the count for this step's call.
size_t misbehave(int rank, int step) {
  const size_t count = number("count", 4);
  if (rank != number("victim", -1)) return count;
  std::this_thread::sleep_for(std::chrono::milliseconds(number("late_ms", 0)));
  const bool is_due = arguments.contains("when") ? exists("when") : step == number("at", 5);
  if (!is_due || !arguments.contains("fault")) return count;
  const std::string fault = arguments.extract("fault").mapped();
  say(fmt::format("fault at {:.4f}", now()));
  if (fault == "kill" || fault == "stop")
    signal_in(number("after_us", 0), fault == "kill" ? SIGKILL : SIGSTOP);
  holds_up_its_stream = fault == "stream";
  if (fault == "exit") ::_exit(7);
  if (fault == "sleep") std::this_thread::sleep_for(std::chrono::seconds(number("seconds", 600)));
  return count + (fault == "mismatch");
}

// Shows that this rank makes calls and that its output arrives, whenever the file has grown.
void answer_ping() {
  static uintmax_t answered = 0;
  if (!arguments.contains("ping") || !exists("ping")) return;
  const uintmax_t size = std::filesystem::file_size(arguments["ping"]);
  if (size > answered) say(fmt::format("pong {}", answered = size));
}

int count_records(const std::string& jobs) {
  return static_cast<int>(std::ranges::count_if(
      std::filesystem::directory_iterator(jobs),
      [](const auto& job) { return std::filesystem::exists(job.path() / "weft-record.json"); }));
}

// Collective, where there is a file to wait for.
bool is_told_to_end(Communicator& comm) {
  if (!arguments.contains("until")) return false;
  std::vector<int> votes{exists("until")};
  comm.all_reduce(votes);
  return votes.front() > 0;
}

void report(int rank, const weft::Error& error) {
  say(fmt::format("{} blames {} at {:.4f}: {}", rank, error.culprit(), now(), error.what()));
}

void sums() {
  for (int round = 0; round < 2; ++round) {
    Communicator comm;
    check_sum(comm, ranks_of(comm.size()), round, 4);
    if (round == 1) say(fmt::format("rank {} of {} has the right sums", comm.rank(), comm.size()));
  }
}

// With `survivors`, it shrinks until so many are left. `second` is then killed in the shrink.
void loop(Communicator& world) {
  Communicator comm = split(world, "data");
  std::vector<int> members = ranks_of(comm.size());
  int last = number("steps", INT32_MAX);
  for (int step = 0, shrinks = 0, steps_agreed = 0; step < last;) {
    try {
      check_sum(comm, members, step, misbehave(world.rank(), step));
      if (++step == number("running", 200) && shrinks == 0) say("running");
      if (const int bytes = number("chatter", 0); bytes > 0)
        say(fmt::format("step {} of {} {}", step, world.rank(), std::string(bytes, '.')));
      std::this_thread::sleep_for(std::chrono::milliseconds(number("pace_ms", 0)));
      answer_ping();
      if (is_told_to_end(comm)) break;
      continue;
    } catch (const weft::Error& error) {
      if (!arguments.contains("survivors")) throw;
      if (shrinks++ == 0) report(world.rank(), error);
    }
    if (shrinks == 1 && world.rank() == number("second", -1)) signal_in(number("second_us", 0), SIGKILL);
    const double before = now();
    comm = comm.shrink();
    say(fmt::format("shrink took {:.4f}", now() - before));
    const weft_shrink_info info = comm.shrink_info();
    for (int rank = 0; rank < comm.size(); ++rank) members[rank] = members[info.old_ranks[rank]];
    members.resize(comm.size());
    step = arguments.contains("gpu") ? steps_agreed += static_cast<int>(info.cuda_calls)
                                     : step - static_cast<int>(info.host_calls_ahead);
    if (comm.size() == number("survivors", 0)) last = step + kStepsAfterShrink;
  }
  say(fmt::format("{} finished among {}", world.rank(), comm.size()));
}

// Sums and gathers, long and short, with values that differ from place to place. It answers a ping with the
// longest that a call has taken since the last.
void stream(Communicator& world) {
  std::vector<int> pattern(1 << 19);
  std::iota(pattern.begin(), pattern.end(), 0);
  std::vector<int> data(pattern.size());
  std::vector<int> right(pattern.size());
  std::vector<int> all(pattern.size() * world.size());
  double longest = 0;
  const auto timed = [&](const auto& call) {
    const double start = now();
    call();
    longest = std::max(longest, now() - start);
  };
  for (uintmax_t step = 0, answered = 0;; ++step) {
    const size_t count = pattern.size() >> (step % 3 * 5);
    const auto fill = [&](std::vector<int>& values, int rank) {
      std::ranges::rotate_copy(pattern, pattern.begin() + (step + rank) % 1000, values.begin());
    };
    fill(data, world.rank());
    timed([&] {
      weft::check(weft_all_gather(world.get(), data.data(), all.data(), count, WEFT_INT32, WEFT_HOST));
    });
    timed([&] { world.all_reduce(std::span(data.data(), count)); });
    int* const sums = data.data();
    bool is_right = true;
    for (int rank = 0; rank < world.size(); ++rank) {
      fill(right, rank);
      is_right &= std::equal(right.data(), right.data() + count, &all[rank * count]);
      const int* const part = right.data();
      for (size_t at = 0; at < count; ++at) sums[at] -= part[at];
    }
    if (!is_right || sums[0] != 0 || !std::equal(sums, sums + count - 1, sums + 1)) {
      say("wrong sum");
      std::exit(kWrongSum);
    }
    if (step == 0) say("running");
    if (std::filesystem::file_size(arguments["ping"]) > answered) {
      ++answered;
      say(fmt::format("longest {:.3f}", std::exchange(longest, 0)));
    }
    bool ends = false;
    timed([&] { ends = is_told_to_end(world); });
    if (ends) return;
  }
}

// Steps of `step_us`, of which the victim's take `slower` percent longer once the file `when` is there.
void paced(Communicator& world) {
  std::vector<int> data(number("count", 4));
  for (int step = 0; step % 16 != 0 || !is_told_to_end(world); ++step) {
    const bool is_slow = world.rank() == number("victim", -1) && exists("when");
    std::this_thread::sleep_for(
        std::chrono::microseconds(number("step_us", 0) * (100 + is_slow * number("slower", 0)) / 100));
    arguments.contains("gpu") ? reduce_on_gpu(world, data) : world.all_reduce(data);
    if (step == 0) say("running");
  }
}

struct Model {
  static constexpr int kModulus = 1'000'003;

  std::vector<int> gradient(int rank) const {
    std::vector<int> own = weights;
    for (int& value : own) value = (value * (rank + 2) + step) % kModulus;
    return own;
  }
  void apply(const std::vector<int>& sum) {
    for (size_t at = 0; at < sum.size(); ++at) weights[at] = (weights[at] + sum[at]) % kModulus;
    ++step;
  }

  std::vector<int> weights = ranks_of(number("count", 4));
  int step = 0;
};

void catch_up(Communicator& comm, Model& model) {
  std::vector<int> steps(comm.size());
  weft::check(weft_all_gather(comm.get(), &model.step, steps.data(), 1, WEFT_INT32, WEFT_HOST));
  const auto furthest = std::ranges::max_element(steps);
  std::vector<int> weights = model.weights;
  weft::check(weft_broadcast(comm.get(), weights.data(), weights.size(), WEFT_INT32,
                             static_cast<int>(furthest - steps.begin()), WEFT_HOST));
  model = {std::move(weights), *furthest};
}

bool is_as_undisturbed(const Model& model, int ranks) {
  Model right;
  while (right.step < model.step) {
    std::vector<int> sum(right.weights.size());
    for (int rank = 0; rank < ranks; ++rank)
      std::ranges::transform(sum, right.gradient(rank), sum.begin(), std::plus());
    right.apply(sum);
  }
  return right.weights == model.weights;
}

// Trains until it is told to end, and restores the job after each failure.
void heal(Communicator& world) {
  Model model;
  if (world.is_replacement()) arguments.erase("fault");
  for (bool is_done = false; !is_done;) {
    try {
      say(fmt::format("{} is whole at {:.4f}", world.rank(), now()));
      catch_up(world, model);
      do {
        misbehave(world.rank(), model.step);
        std::vector<int> sum = model.gradient(world.rank());
        arguments.contains("gpu") ? reduce_on_gpu(world, sum) : world.all_reduce(sum);
        model.apply(sum);
        answer_ping();
        std::this_thread::sleep_for(std::chrono::milliseconds(number("pace_ms", 0)));
      } while (model.step < number("steps", INT32_MAX) && !is_told_to_end(world));
      is_done = true;
    } catch (const weft::Error& error) {
      report(world.rank(), error);
      world = world.restore();
      if (world.is_replacement()) throw std::logic_error("a survivor counts as a replacement");
    }
  }
  if (!is_as_undisturbed(model, world.size())) std::exit(kWrongSum);
  say(fmt::format("{} has the right weights after {} steps", world.rank(), model.step));
}

// Rank 1 waits for rank 2's send, and only then joins rank 0.
void pipeline(Communicator& world) {
  Communicator pair = split(world, "pair", world.rank() / 2);
  for (int value = 0;;) {
    if (world.rank() == 2) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    if (world.rank() == 2) weft::check(weft_send(world.get(), &value, 1, WEFT_INT32, 1, WEFT_HOST));
    if (world.rank() == 1) weft::check(weft_recv(world.get(), &value, 1, WEFT_INT32, 2, WEFT_HOST));
    if (world.rank() < 2) pair.barrier();
  }
}

// Rank 1 is late once. Then all start afresh, and it outlives the others.
void late_once(Communicator& world) {
  Communicator comm = split(world, "data");
  if (world.rank() == 1) std::this_thread::sleep_for(std::chrono::seconds(number("timeout", 0) + 2));
  if (weft_barrier(comm.get(), WEFT_HOST) == WEFT_OK) return;
  Communicator().barrier();
  if (world.rank() == 1) std::this_thread::sleep_for(std::chrono::seconds(1));
  say("saved");
}

void grid(Communicator& world) {
  const int row = world.rank() / 4;
  const int column = world.rank() % 4;
  Communicator rows = split(world, "row", row);
  Communicator columns = split(world, "column", column);
  for (int step = 0;; ++step) {
    check_sum(rows, ranks_of(4, 4 * row), step, misbehave(world.rank(), step));
    check_sum(columns, ranks_of(2, column, 4), step, 4);
  }
}

// Both communicators wait for a rank that is stopped or dead. Odd ranks abort them in the other order.
void abort_both(Communicator& world) {
  std::array<Communicator, 2> comms{split(world, "first"), split(world, "second")};
  misbehave(world.rank(), number("at", 5));
  if (world.rank() == number("victim", -1)) ::pause();
  std::array<weft_status, 2> results{};
  {
    const std::jthread first([&] { results[0] = weft_barrier(comms[0].get(), WEFT_HOST); });
    const std::jthread second([&] { results[1] = weft_barrier(comms[1].get(), WEFT_HOST); });
    std::this_thread::sleep_for(std::chrono::milliseconds(number("after_ms", 0)));
    for (const int turn : {0, 1}) weft::check(weft_abort(comms[(world.rank() + turn) % 2].get()));
  }
  if (results[0] != WEFT_OK && results[1] != WEFT_OK) say("both calls have ended");
}

// The victim has a receive posted, and hangs in its own code.
void posted(Communicator& world) {
  Communicator comm = split(world, "data");
  if (comm.rank() != number("victim", -1)) return comm.barrier();
  int value = 0;
  weft_request* request = nullptr;
  weft::check(weft_recv(comm.get(), &value, 1, WEFT_INT32, 0, weft_async(&request)));
  ::pause();
}

void splits(Communicator& world) {
  std::vector<Communicator> parts;
  while (std::ssize(parts) < number("splits", 0)) parts.push_back(split(world, "part"));
  loop(world);
}

void ring_of_receives(Communicator& world) {
  Communicator comm = split(world, "ring");
  int value = 0;
  weft::check(weft_recv(comm.get(), &value, 1, WEFT_INT32, (comm.rank() + 1) % comm.size(), WEFT_HOST));
}

}  // namespace

int main(int argc, char** argv) try {
  for (const std::string word : std::span(argv + 2, argv + argc)) {
    arguments[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  const std::string name = argv[1];
  if (name == "sums") return sums(), 0;
  if (name == "has-gpu") return weft::testing::has_gpu() ? 0 : kNoGpu;
  const std::map<std::string, void (*)(Communicator&)> scenarios{
      {"loop", loop},     {"grid", grid},         {"abort", abort_both},   {"ring", ring_of_receives},
      {"posted", posted}, {"splits", splits},     {"stream", stream},      {"paced", paced},
      {"heal", heal},     {"pipeline", pipeline}, {"late-once", late_once}};
  const char* const given = std::getenv("WEFT_RANK");
  int rank = given ? std::stoi(given) : -1;
  if (arguments.contains("init_us") && rank == number("victim", -1)) signal_in(number("init_us", 0), SIGKILL);
  if (name == "heal") say(fmt::format("{} starts as pid {} at {:.4f}", rank, ::getpid(), now()));
  std::optional<Communicator> world;
  try {
    rank = world.emplace().rank();
    if (name == "heal") weft::check(weft_set_timeout(world->get(), number("timeout", 60)));
    scenarios.at(name)(*world);
  } catch (const weft::Error& error) {
    report(rank, error);
    // What a launcher that kills the whole job at this moment would leave behind.
    if (arguments.contains("look_in")) say(fmt::format("records: {}", count_records(arguments["look_in"])));
    return 1;
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
