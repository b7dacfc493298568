// Slurm's topology.conf, for topology/tree and topology/block, and `scontrol show topology`, which is nearly
// the same.

#include <algorithm>
#include <map>

#include "support/text.h"
#include "topology/read/paste.h"
#include "topology/read/readers.h"
#include "topology/read/slurm_builder.h"

namespace weft {
namespace {

using Settings = std::map<std::string, std::string_view>;

// Key=value pairs. Keys ignore case, and a value may be quoted.
Settings parse_settings(int line, std::string_view rest) {
  Settings settings;
  while (!(rest = trim(rest)).empty()) {
    const size_t equals = rest.find('=');
    const std::string_view key = trim(rest.substr(0, equals));
    if (equals == std::string_view::npos || key.find_first_of(kBlanks) != std::string_view::npos) {
      fail_at(line, "'{:.60}' is not Key=value; lists have no spaces, and Include is not followed",
              split(rest).front());
    }
    rest = trim(rest.substr(equals + 1));
    const bool quoted = rest.starts_with('"');
    const size_t end = quoted ? rest.find('"', 1) : std::min(rest.find_first_of(kBlanks), rest.size());
    if (end == std::string_view::npos) fail_at(line, "a quote is never closed");
    const std::string_view value = quoted ? rest.substr(1, end - 1) : rest.substr(0, end);
    if (value.empty()) fail_at(line, "{} has no value; is the line cut short?", key);
    if (!settings.emplace(to_lower(key), value).second) fail_at(line, "{} is given twice", key);
    rest.remove_prefix(quoted ? end + 1 : end);
  }
  return settings;
}

void add_entry(SlurmBuilder& builder, int line, std::string_view text) {
  Settings settings = parse_settings(line, text);
  const auto take = [&](const char* key) {
    const auto found = settings.extract(key);
    return found ? found.mapped() : std::string_view();
  };
  if (settings.contains("aggregatedblock")) return;  // scontrol's union of blocks that it has listed
  if (settings.contains("switchname")) {
    take("linkspeed");  // in units of the site's choosing
    // Slurm allows an empty switch only in topology.yaml, which scontrol may be showing.
    if (!settings.contains("nodes") && !settings.contains("switches") && !settings.contains("level"))
      fail_at(line, "switch {} has neither nodes nor child switches; is the file cut short?",
              settings["switchname"]);
    // scontrol lists the nodes below a switch at every level.
    if (!take("level").empty() && settings.contains("switches")) take("nodes");
    builder.add_switch(line, take("switchname"), take("nodes"), take("switches"));
  } else if (settings.contains("blockname")) {
    take("blockindex");
    take("blocksize");
    builder.add_block(line, take("blockname"), take("nodes"));
  }
  for (const std::string_view size : split(take("blocksizes"), ",")) builder.add_block_size(line, size);
  if (!settings.empty()) fail_at(line, "'{}' is not a setting that belongs here", settings.begin()->first);
}

}  // namespace

Inventory read_slurm_conf(std::string_view text) {
  SlurmBuilder builder;
  std::string entry;
  int first_line = 0;
  bool started = false;
  for (Lines lines(text); lines.next();) {
    const std::string_view line = trim(lines.text().substr(0, lines.text().find('#')));
    // A title or a command may stand above.
    started |= line.find('=') != std::string_view::npos || to_lower(line).starts_with("include ");
    if (!started || line.empty()) continue;
    if (entry.empty()) first_line = lines.number();
    if (!entry.empty() && !entry.ends_with(',')) entry += ' ';
    entry += trim(line.substr(0, line.size() - static_cast<size_t>(line.ends_with('\\'))));
    if (!line.ends_with('\\')) add_entry(builder, first_line, std::exchange(entry, {}));
  }
  if (!entry.empty()) fail_at(first_line, "the entry is continued past the end of the file");
  return std::move(builder).finish();
}

}  // namespace weft
