#include "topology/write/picture.h"

#include <algorithm>
#include <map>
#include <set>

#include "support/text.h"
#include "topology/check/checks.h"
#include "topology/host_list.h"
#include "topology/probe/run_program.h"
#include "topology/read/names.h"
#include "topology/write/describe.h"
#include "topology/write/writers.h"

namespace weft {
namespace {

constexpr size_t kNameWidth = 24;
constexpr size_t kLineWidth = 30;

// A line for each kind of warning, with the parts that have it.
template <class Name>
std::vector<std::string> lines_by_kind(const std::vector<int>& parts,
                                       const std::vector<Marks::Warnings>& of_part, Name name_of) {
  std::map<std::string, std::vector<std::string>> names;
  for (const int part : parts) {
    for (const Warning* warning : of_part[part]) names[warning->kind].push_back(name_of(part));
  }
  std::vector<std::string> lines;
  for (const auto& [kind, list] : names) {
    const std::string named = first_names(list);
    if (kind.size() + named.size() < kLineWidth) {
      lines.push_back(join({kind, named}, ": "));
    } else {
      lines.insert(lines.end(), {kind + ":", named});
    }
  }
  return lines;
}

// One host is drawn open: of the commonest kind with a warning inside, or else of the commonest that is
// known.
std::optional<int> type_to_open(const Topology& topology, const Marks& marks) {
  const auto interest = [&](int type) {
    return std::pair(!marks.inside(type).empty(), topology.types()[type].hosts);
  };
  std::optional<int> best;
  for (int type = 0; type < std::ssize(topology.types()); ++type) {
    if (*topology.types()[type].hardware != Hardware() && (!best || interest(type) > interest(*best)))
      best = type;
  }
  return best;
}

}  // namespace

Marks::Marks(const Topology& topology)
    : topology_(topology),
      all_(find_warnings(topology)),
      of_host_(topology.host_count()),
      of_switch_(topology.fabric().switches.size()) {
  std::map<std::string_view, int> by_name;
  for (int host = 0; host < topology.host_count(); ++host) by_name[topology.host(host).name] = host;
  for (const Warning& warning : all_) {
    if (warning.kind == "short-rack") {
      short_racks_.push_back(warning.device);
      continue;
    }
    for (const std::string& name : warning.hosts) of_host_[by_name.at(name)].push_back(&warning);
    for (const int index : warning.switches) of_switch_[index].push_back(&warning);
  }
  std::ranges::sort(short_racks_);
  for (const HostType& type : topology.types()) inside_.push_back(check_host_type(type));
}

std::vector<std::string> Marks::lines_of_hosts(const std::vector<int>& hosts) const {
  return lines_by_kind(hosts, of_host_, [&](int host) { return topology_.host(host).name; });
}

std::vector<std::string> Marks::lines_of_switches(const std::vector<int>& switches) const {
  return lines_by_kind(switches, of_switch_,
                       [&](int index) { return topology_.fabric().switches[index].name; });
}

bool Marks::is_short(const std::string& rack) const { return std::ranges::binary_search(short_racks_, rack); }

std::string first_names(std::vector<std::string> names) {
  const std::string list = fold_host_list(std::move(names));
  return list.size() <= kNameWidth ? list
                                   : list.substr(0, std::min(list.rfind(',', kNameWidth), kNameWidth)) + "…";
}

std::string to_dot(const Topology& topology) {
  const Marks marks(topology);
  Graph graph(
      join({describe_counts(topology), marks.count() > 0 ? count_of(marks.count(), "warning") : ""}, "; "));
  std::vector<int> bottom;
  if (topology.host_count() != 1 || !topology.fabric().switches.empty() || !marks.of_host(0).empty() ||
      !topology.host(0).rack().empty()) {
    const std::vector<int> node_of_host = draw_cluster(graph, topology, marks);
    bottom = draw_racks(graph, topology, marks, node_of_host);
    const std::set<int> host_row(node_of_host.begin(), node_of_host.end());
    if (bottom.empty()) bottom.assign(host_row.begin(), host_row.end());
  }

  if (const std::optional<int> type = type_to_open(topology, marks)) {
    const HostType& shown = topology.types()[*type];
    const std::string names = first_names(host_names(topology, hosts_by_type(topology)[*type]));
    graph.begin_frame(join({shown.hosts > 1 ? join({"Each of", names}, " ") : names, shown.hardware->system,
                            describe_processors(*shown.hardware)},
                           ": "));
    const std::vector<int> top = draw_host(graph, shown, marks.inside(*type));
    graph.end_frame();
    for (size_t index = 0; index < bottom.size() && !top.empty(); ++index) {
      graph.invisible_edge(bottom[index], top[index * top.size() / bottom.size()]);
      if (bottom.size() == 1) graph.invisible_edge(bottom[index], top.back());
    }
  }
  return std::move(graph).finish();
}

std::string to_svg(const Topology& topology) {
  return in_context("SVG needs Graphviz (--format dot does not)", [&] {
    return run_program({"dot", "-Tsvg"}, to_dot(topology), std::chrono::seconds(60));
  });
}

}  // namespace weft
