// Where Weft keeps a user's files, and whether a file is that user's own.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>

namespace weft {

// `weft` in XDG_STATE_HOME or ~/.local/state, which need not exist yet. Nothing for a user without a home.
std::optional<std::filesystem::path> state_folder();

// Whether it belongs to this user, and has none of the given permissions.
bool is_own(const struct stat& status, mode_t closed_to_others);

}  // namespace weft
