#include "support/user_files.h"

#include <unistd.h>

#include <cstdlib>

namespace weft {

std::optional<std::filesystem::path> state_folder() {
  const char* state = std::getenv("XDG_STATE_HOME");
  if (state != nullptr && *state == '/') return std::filesystem::path(state) / "weft";
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home == '/') return std::filesystem::path(home) / ".local/state/weft";
  return std::nullopt;
}

bool is_own(const struct stat& status, mode_t closed_to_others) {
  return status.st_uid == ::geteuid() && (status.st_mode & closed_to_others) == 0;
}

}  // namespace weft
