// Slurm's topology.yaml: a list of named topologies, of which Weft reads a tree or a block.

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "support/text.h"
#include "topology/read/paste.h"
#include "topology/read/readers.h"
#include "topology/read/slurm_builder.h"

namespace weft {
namespace {

constexpr size_t kMaxYamlBytes = 16 * kMiB;

int line_of(const YAML::Node& node) { return std::max(node.Mark().line, 0) + 1; }

void require_keys(const YAML::Node& map, std::initializer_list<std::string_view> known) {
  if (!map.IsMap()) fail_at(line_of(map), "expected '{}:'; is the file cut short?", *known.begin());
  std::vector<std::string> seen;
  for (const auto& item : map) {
    const std::string& key = item.first.Scalar();
    if (std::ranges::count(known, key) == 0)
      fail_at(line_of(item.first), "'{}' is not a key that belongs here", key);
    if (std::ranges::count(seen, key) > 0) fail_at(line_of(item.first), "'{}' is given twice", key);
    if (item.second.IsNull()) fail_at(line_of(item.first), "'{}' has no value; is the file cut short?", key);
    seen.push_back(key);
  }
}

std::string text_of(const YAML::Node& map, const char* key) {
  const YAML::Node value = map[key];
  if (value && !value.IsScalar()) fail_at(line_of(value), "'{}' must be text, such as node[01-18]", key);
  return value ? value.Scalar() : "";
}

YAML::Node list_of(const YAML::Node& map, const char* key) {
  const YAML::Node value = map[key];
  if (value && !value.IsSequence()) fail_at(line_of(value), "'{}' must be a list", key);
  return value ? value : YAML::Node(YAML::NodeType::Sequence);
}

Inventory read_entry(const YAML::Node& topology) {
  SlurmBuilder builder;
  if (const YAML::Node tree = topology["tree"]) {
    require_keys(tree, {"switches"});
    for (const YAML::Node& each : list_of(tree, "switches")) {
      require_keys(each, {"switch", "children", "nodes"});
      builder.add_switch(line_of(each), text_of(each, "switch"), text_of(each, "nodes"),
                         text_of(each, "children"));
    }
  }
  if (const YAML::Node block = topology["block"]) {
    require_keys(block, {"blocks", "block_sizes"});
    for (const YAML::Node& size : list_of(block, "block_sizes"))
      builder.add_block_size(line_of(size), size.Scalar());
    for (const YAML::Node& each : list_of(block, "blocks")) {
      require_keys(each, {"block", "nodes"});
      builder.add_block(line_of(each), text_of(each, "block"), text_of(each, "nodes"));
    }
  }
  return std::move(builder).finish();
}

Inventory read_document(const YAML::Node& document, std::string_view wanted) {
  if (!document.IsSequence()) fail_at(line_of(document), "expected a list of topologies");
  std::vector<std::string> names;  // of the trees and blocks
  std::optional<size_t> chosen;
  bool is_default = false;
  for (size_t index = 0; index < document.size(); ++index) {
    const YAML::Node each = document[index];
    if (!each.IsMap()) fail_at(line_of(each), "expected 'topology:'; is the file cut short?");
    if (!each["tree"] && !each["block"]) continue;
    names.push_back(text_of(each, "topology"));
    const bool marked = each["cluster_default"].as<bool>(false);
    if (wanted.empty() ? !chosen || (marked && !is_default) : names.back() == wanted) {
      chosen = index;
      is_default = marked;
    }
  }
  if (!chosen) {
    fail_at(line_of(document), "there is no tree or block topology{}",
            wanted.empty() ? "" : fmt::format(" named {}, only {}", wanted, join(names, ", ")));
  }
  Inventory inventory = read_entry(document[*chosen]);
  if (document.size() > 1) {
    inventory.notes.push_back(fmt::format("read {} of {} topologies; --slurm-topology chooses among {:.200}",
                                          text_of(document[*chosen], "topology"), document.size(),
                                          join(names, ", ")));
  }
  return inventory;
}

// Blanks the document marker, which an indented paste has moved from its column, and any title above the
// list.
std::string without_preamble(std::string_view text) {
  std::string clean(text);
  for (Lines lines(text);
       lines.next() && (!lines.text().starts_with('-') || lines.text().starts_with("---"));) {
    std::fill_n(clean.begin() + (lines.text().data() - text.data()), lines.text().size(), ' ');
  }
  return clean;
}

}  // namespace

Inventory read_slurm_yaml(std::string_view text, std::string_view name) {
  if (text.size() > kMaxYamlBytes)
    fail(ErrorCode::invalid_argument, "is larger than the limit for YAML, {}", format_bytes(kMaxYamlBytes));
  try {
    return read_document(YAML::Load(without_preamble(text)), name);
  } catch (const YAML::Exception& error) {
    fail_at(std::max(error.mark.line, 0) + 1, "bad YAML: {}", error.msg);
  }
}

}  // namespace weft
