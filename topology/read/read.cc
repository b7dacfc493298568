#include "topology/read/read.h"

#include <algorithm>
#include <map>

#include "support/text.h"
#include "topology/catalogue/catalogue.h"
#include "topology/discover/sysfs.h"
#include "topology/host_list.h"
#include "topology/json.h"
#include "topology/model/validate.h"
#include "topology/read/assumption_notes.h"
#include "topology/read/merge.h"
#include "topology/read/paste.h"
#include "topology/read/readers.h"

namespace weft {
namespace {

enum class Format { json, xml, nvidia_smi, ibnetdiscover, ibnetdiscover_ports, slurm_conf, slurm_yaml };

// A paste may hold other tools' output too, so a line counts only if it has one of a format's own words.
std::optional<Format> format_of_line(std::string_view line, bool has_weft_json) {
  const std::string start = to_lower(line.substr(0, 16));
  const std::string_view word = std::string_view(start).substr(0, start.find_first_of(" \t=:"));
  const auto has = [&](const char* part) { return line.find(part) != std::string_view::npos; };
  if (line.starts_with('{') && has_weft_json) return Format::json;
  if (line.starts_with('<') && (has("<?xml") || has("<system") || has("<topology"))) return Format::xml;
  if (holds_first_matrix_row(line)) return Format::nvidia_smi;
  if (is_port_list_line(line)) return Format::ibnetdiscover_ports;
  const bool node = (word == "switch" || word == "ca" || word == "hca") && has("\"");
  if (node || word == "vendid") return Format::ibnetdiscover;
  if (word == "switchname" || word == "blockname" || word == "blocksizes") return Format::slurm_conf;
  for (const char* key : {"- topology:", "- cluster_default:", "- tree:", "- block:", "topology:"}) {
    if (line.starts_with(key)) return Format::slurm_yaml;
  }
  return std::nullopt;
}

// The readers pass over what follows their own output, and the user should know if it was of use.
void note_unread_output(Lines lines, Format read, std::vector<std::string>& notes) {
  while (lines.next()) {
    if (format_of_line(lines.text(), false).value_or(read) == read) continue;
    notes.push_back(fmt::format(
        "another tool's output begins on line {} and is not read; give it a file and a --from of its own",
        lines.number()));
    return;
  }
}

// Blanks what comes before the line, for the formats that have no room for a title or a command.
std::string_view from_line(std::string& text, std::string_view line) {
  const size_t start = text.rfind('\n', line.data() - text.data());
  if (start != std::string::npos)
    std::replace_if(
        text.begin(), text.begin() + static_cast<long>(start), [](char c) { return c != '\n'; }, ' ');
  return text;
}

void complete_from_catalogue(Inventory& inventory) {
  std::map<std::shared_ptr<const Hardware>, std::shared_ptr<const Hardware>> done;
  for (Host& host : inventory.hosts) {
    if (!host.hardware) continue;
    std::shared_ptr<const Hardware>& completed = done[host.hardware];
    if (!completed) {
      Hardware hardware = *host.hardware;
      validate(hardware);
      Catalogue::standard().complete(hardware);
      completed = std::make_shared<const Hardware>(std::move(hardware));
    }
    host.hardware = completed;
  }
}

Inventory read_as(Format format, std::string& text, std::string_view line, std::string_view slurm_topology) {
  switch (format) {
    case Format::json: return from_json(from_line(text, line));
    case Format::nvidia_smi: return read_nvidia_smi(text);
    case Format::ibnetdiscover: return read_ibnetdiscover(text);
    case Format::ibnetdiscover_ports: return read_ibnetdiscover_ports(text);
    case Format::slurm_conf: return read_slurm_conf(text);
    case Format::slurm_yaml: return read_slurm_yaml(text, slurm_topology);
    case Format::xml: break;
  }
  const bool from_hwloc =
      text.find("<object") != std::string::npos || text.find("<system") == std::string::npos;
  return (from_hwloc ? read_hwloc_xml : read_nccl_xml)(from_line(text, line));
}

Inventory read_source(const std::string& source, std::string_view slurm_topology) {
  const size_t equals = sysfs::exists(source) ? std::string::npos : source.find('=');
  Inventory inventory = read_inventory(read_text_file(source.substr(equals + 1)), slurm_topology);
  if (equals == std::string::npos) return inventory;
  if (inventory.hosts.size() != 1 || inventory.fabric)
    fail(ErrorCode::invalid_argument, "only a file that describes one host can be given host names");
  const std::vector<std::string> names = expand_host_list(source.substr(0, equals), kMaxHosts);
  if (names.empty()) fail(ErrorCode::invalid_argument, "no host is named before the '='");
  const Host described =
      names.size() == 1 ? inventory.hosts.front() : Host{.hardware = inventory.hosts.front().hardware};
  inventory.hosts.assign(names.size(), described);
  for (size_t index = 0; index < names.size(); ++index) inventory.hosts[index].name = names[index];
  return inventory;
}

}  // namespace

Inventory read_inventory(std::string_view content, std::string_view slurm_topology) {
  // Cleaning could change the names in it.
  if (trim(content).starts_with('{') && trim(content).ends_with('}')) return from_json(content);
  std::string text = clean_paste(content);
  const bool has_weft_json = text.find("\"weft-topology\"") != std::string::npos;
  for (Lines lines(text); lines.next();) {
    const std::optional<Format> format = format_of_line(lines.text(), has_weft_json);
    if (!format) continue;
    Inventory inventory = read_as(*format, text, lines.text(), slurm_topology);
    if (format != Format::json) complete_from_catalogue(inventory);
    note_unread_output(lines, *format, inventory.notes);
    return inventory;
  }
  if (trim(text).starts_with('{')) return from_json(text);  // which says what is wrong with it
  fail(ErrorCode::invalid_argument,
       "{}: Weft reads NCCL and hwloc XML, `nvidia-smi topo -m` with its heading, ibnetdiscover, Slurm's "
       "topology.conf and topology.yaml, and its own JSON; one command's output a file",
       trim(text).empty() ? "is empty" : "no line begins a known format");
}

Topology read_topology(const std::vector<std::string>& sources, std::string_view slurm_topology) {
  Catalogue::standard();  // so that a bad catalogue is not blamed on a file
  std::vector<Inventory> parts;
  parts.reserve(sources.size());
  for (const std::string& source : sources) {
    const std::string_view name = source == "-" ? "standard input" : std::string_view(source);
    parts.push_back(in_context(name, [&] { return read_source(source, slurm_topology); }));
  }
  try {
    return note_assumptions(Topology(merge(std::move(parts))));
  } catch (const Failure& failure) {
    fail(failure.code(), "{:.300}: {}{}", printable(join(sources, ", ")), printable(failure.what()),
         sources.size() > 1 ? ". For files of different hosts, write --from HOST=FILE" : "");
  }
}

}  // namespace weft
