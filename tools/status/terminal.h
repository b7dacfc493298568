// The terminal, for as long as the live view has it.
#pragma once

#include <termios.h>

#include <chrono>
#include <string>
#include <vector>

#include "launcher/signals.h"

namespace weft::tools {

class Terminal {
 public:
  enum class Event { none, resized, quit };

  // Before any thread is started. Throws ErrorCode::invalid_argument unless standard output is a terminal.
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { give_back(); }

  // Rows and columns.
  static std::pair<size_t, size_t> size();
  static void draw(const std::vector<std::string>& lines);
  Event await(std::chrono::milliseconds limit);

 private:
  void take();
  void give_back() const;

  launcher::Signals signals_{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
  termios saved_{};
  bool has_keys_ = false;
};

}  // namespace weft::tools
