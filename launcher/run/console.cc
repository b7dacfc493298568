#include "launcher/run/console.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "support/error.h"

namespace weft::launcher {
namespace {

constexpr int kLauncher = -1;

bool write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(fd, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (pollfd watched{.fd = fd, .events = POLLOUT}; errno == EAGAIN) {
      ::poll(&watched, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

Console::Console(Options options)
    : options_(std::move(options)), streams_{{{STDOUT_FILENO}, {STDERR_FILENO}}} {
  std::error_code error;
  if (!options_.folder.empty()) std::filesystem::create_directories(options_.folder, error);
  if (error)
    fail(ErrorCode::invalid_argument, "cannot create {}: {}", options_.folder.string(), error.message());
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Console::print(Output output, std::function<void()> written) {
  const std::scoped_lock lock(mutex_);
  queue_.push_back({std::move(output), std::move(written)});
  wake_.notify_all();
}

void Console::say(const std::string& line) { print({kLauncher, true, "weft: " + line + "\n"}); }

bool Console::is_terminal() const { return options_.folder.empty() && ::isatty(STDOUT_FILENO) == 1; }

bool Console::flush(Seconds limit) {
  std::unique_lock lock(mutex_);
  return wake_.wait_for(lock, limit, [&] { return queue_.empty(); });
}

void Console::note_failure(const std::string& place, const char* consequence) {
  failed_ = true;
  try {
    fail_errno("write " + place);
  } catch (const Failure& failure) {
    say(fmt::format("error: {}. {}, and the job's status will not be 0", failure.what(), consequence));
  }
}

void Console::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [&] { return !queue_.empty(); })) {
    const Item item = std::move(queue_.front());
    lock.unlock();
    options_.folder.empty() || item.output.rank == kLauncher ? to_stream(item.output) : to_file(item.output);
    if (item.written) item.written();
    lock.lock();
    queue_.pop_front();
    if (queue_.empty()) wake_.notify_all();
  }
}

void Console::to_stream(const Output& output) {
  if (output.text.empty()) return;
  Stream& stream = streams_[output.is_error];
  const bool continues = stream.unfinished == output.rank;
  std::string text = stream.unfinished && !continues ? "\n" : "";
  const std::string tag = options_.tag && output.rank != kLauncher ? fmt::format("[{}] ", output.rank) : "";
  for (size_t start = 0; start < output.text.size();) {
    const size_t end = std::min(output.text.find('\n', start), output.text.size() - 1) + 1;
    if (start > 0 || !continues) text += tag;
    text.append(output.text, start, end - start);
    start = end;
  }
  stream.unfinished = text.ends_with('\n') ? std::nullopt : std::optional(output.rank);
  if (write_all(stream.fd, text)) return;
  if (errno == EPIPE) {
    if (!output.is_error) closed_ = true;
  } else if (!std::exchange(stream.has_failed, true)) {
    note_failure(output.is_error ? "to standard error" : "to standard output", "Output is being lost");
  }
}

void Console::to_file(const Output& output) {
  const std::filesystem::path path =
      options_.folder / fmt::format("rank-{}.{}", output.rank, output.is_error ? "err" : "out");
  const auto [entry, is_new] = files_.try_emplace({output.rank, output.is_error});
  FileDescriptor& file = entry->second;
  if (is_new) file = FileDescriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file && write_all(file.get(), output.text)) return;
  if (is_new || file) note_failure(path.string(), "That output comes here");
  file = {};
  to_stream(output);
}

}  // namespace weft::launcher
