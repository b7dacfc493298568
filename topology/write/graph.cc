#include "topology/write/graph.h"

#include <algorithm>
#include <array>

#include "support/text.h"
#include "topology/probe/run_program.h"
#include "topology/read/names.h"
#include "topology/write/describe.h"
#include "topology/write/writers.h"

namespace weft {
namespace {

struct Colours {
  const char* fill;
  const char* line;
};

Colours colours_of(Graph::Style style) {
  constexpr std::array<Colours, 7> kColours{{{"#e8e8e8", "#555555"},
                                             {"#f6f6f6", "#888888"},
                                             {"#dcf0c8", "#4c8a1a"},
                                             {"#b9e08f", "#4c8a1a"},
                                             {"#d6e6fa", "#2f68b0"},
                                             {"#fdf0d0", "#a07818"},
                                             {"#fbd5d5", "#c02828"}}};
  return kColours[static_cast<size_t>(style)];
}

// Graphviz reads backslashes and XML entities inside quotes.
std::string escape(std::string_view text, size_t limit = 100) {
  std::string escaped;
  for (const char c : printable(text.substr(0, limit))) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
    if (c == '&') escaped += "amp;";
  }
  return text.size() > limit ? escaped + "..." : escaped;
}

}  // namespace

Graph::Graph(std::string_view title)
    : text_(fmt::format("graph topology {{\n"
                        "  graph [label=\"{}\", labelloc=t, fontname=Helvetica, fontsize=18, nodesep=0.15, "
                        "ranksep=0.45, pad=0.2, newrank=true];\n"
                        "  node [shape=box, style=\"filled,rounded\", fontname=Helvetica, fontsize=12, "
                        "margin=\"0.1,0.05\", height=0.3];\n"
                        "  edge [fontname=Helvetica, fontsize=11];\n",
                        escape(title))) {}

int Graph::node(Style style, const std::vector<std::string>& lines) {
  std::vector<std::string> escaped;
  escaped.reserve(lines.size());
  for (const std::string& line : lines) escaped.push_back(escape(line, 48));
  const auto [fill, line] = colours_of(style);
  text_ += fmt::format("  n{} [label=\"{}\", fillcolor=\"{}\", color=\"{}\"];\n", nodes_,
                       join(escaped, "\\n"), fill, line);
  return nodes_++;
}

void Graph::edge(Style style, int upper, int lower, std::string_view label) {
  text_ += fmt::format("  n{} -- n{} [color=\"{}\"{}];\n", upper, lower, colours_of(style).line,
                       label.empty() ? "" : ", label=\" " + escape(label) + " \"");
}

void Graph::invisible_edge(int upper, int lower) {
  text_ += fmt::format("  n{} -- n{} [style=invis];\n", upper, lower);
}

void Graph::same_row(const std::vector<int>& nodes) {
  text_ += "  {rank=same;";
  for (const int node : nodes) text_ += fmt::format(" n{};", node);
  text_ += "}\n";
}

void Graph::left_to_right(const std::vector<int>& nodes) {
  same_row(nodes);
  for (size_t index = 1; index < nodes.size(); ++index) invisible_edge(nodes[index - 1], nodes[index]);
}

void Graph::begin_frame(std::string_view title) {
  text_ += fmt::format(
      "  subgraph cluster{} {{\n  graph [label=\"{}\", fontsize=14, color=\"#a07818\", style=rounded];\n",
      frames_++, escape(title));
}

void Graph::end_frame() { text_ += "  }\n"; }

std::string Graph::finish() && { return std::move(text_) + "}\n"; }

std::string to_dot(const Topology& topology) {
  Graph graph(describe_counts(topology));
  const bool is_cluster = topology.host_count() != 1 || !topology.fabric().switches.empty();
  const std::vector<int> bottom = is_cluster ? draw_cluster(graph, topology) : std::vector<int>();

  // One host is drawn open: the commonest kind of which anything is known.
  const HostType* shown = nullptr;
  for (const HostType& type : topology.types()) {
    if (*type.hardware != Hardware() && (shown == nullptr || type.hosts > shown->hosts)) shown = &type;
  }
  if (shown != nullptr) {
    const std::string count =
        shown->hosts > 1
            ? fmt::format("Each of {} hosts", shown->hosts)
            : topology.host(hosts_by_type(topology)[shown - topology.types().data()].front()).name;
    graph.begin_frame(join({count, shown->hardware->system, describe_processors(*shown->hardware)}, ": "));
    const std::vector<int> top = draw_host(graph, *shown);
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
