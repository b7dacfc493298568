// Shell completion. The shells' scripts know no option: they ask the command, which reads its option tree.
#pragma once

#include <string>
#include <vector>

#include "tools/command.h"

namespace weft::tools {

// `weft completion SHELL` prints that shell's script.
Action define_completion(CLI::App& command);

// `weft __complete WORD...` prints what the last word, which may be empty, could become. The first line is
//   words      each further line is a candidate, a tab, and its description
//   files      it is a path
//   program N  another program's command line begins at word N, where `weft` is word 0
inline constexpr const char* kCompleteRequest = "__complete";
int print_completions(const CLI::App& app, const std::vector<std::string>& words);

}  // namespace weft::tools
