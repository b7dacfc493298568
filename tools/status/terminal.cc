#include "tools/status/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>

#include <array>

#include "support/error.h"

namespace weft::tools {
namespace {

// The other screen, without a cursor; and a character that is wider than it was counted must not wrap.
constexpr const char* kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr const char* kLeave = "\x1b[?7h\x1b[?25h\x1b[?1049l";

void print(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace

Terminal::Terminal() {
  if (::isatty(STDOUT_FILENO) == 0)
    fail(ErrorCode::invalid_argument,
         "--watch needs a terminal. For a file or a pipe, run weft status again and again");
  take();
}

void Terminal::take() {
  has_keys_ = ::tcgetattr(STDIN_FILENO, &saved_) == 0;
  termios raw = saved_;
  raw.c_lflag &= ~(ICANON | ECHO);
  raw.c_cc[VMIN] = 1;
  if (has_keys_) ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  print(kEnter);
}

void Terminal::give_back() const {
  print(kLeave);
  if (has_keys_) ::tcsetattr(STDIN_FILENO, TCSANOW, &saved_);
}

std::pair<size_t, size_t> Terminal::size() {
  winsize window{};
  ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  return {window.ws_row > 0 ? window.ws_row : 24, window.ws_col > 0 ? window.ws_col : 80};
}

void Terminal::draw(const std::vector<std::string>& lines) {
  std::string text;
  for (size_t row = 0; row < size().first; ++row)
    text += fmt::format("\x1b[{};1H\x1b[2K{}", row + 1, row < lines.size() ? lines[row] : "");
  print(text);
}

Terminal::Event Terminal::await(std::chrono::milliseconds limit) {
  std::array<pollfd, 2> sources{{{signals_.fd(), POLLIN}, {has_keys_ ? STDIN_FILENO : -1, POLLIN}}};
  ::poll(sources.data(), sources.size(), static_cast<int>(limit.count()));
  if (char key = 0;
      sources[1].revents != 0 && (::read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q'))
    return Event::quit;
  Event event = Event::none;
  for (const int signal : signals_.take()) {
    if (signal != SIGWINCH && signal != SIGTSTP) return Event::quit;
    event = Event::resized;
    if (signal == SIGWINCH) continue;
    give_back();
    ::raise(SIGSTOP);
    take();
  }
  return event;
}

}  // namespace weft::tools
