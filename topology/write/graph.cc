#include "topology/write/graph.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace weft {
namespace {

struct Colours {
  const char* fill;
  const char* line;
};

Colours colours_of(Graph::Style style) {
  constexpr std::array<Colours, 8> kColours{{{"#e8e8e8", "#555555"},
                                             {"#f6f6f6", "#888888"},
                                             {"#dcf0c8", "#4c8a1a"},
                                             {"#b9e08f", "#4c8a1a"},
                                             {"#d6e6fa", "#2f68b0"},
                                             {"#fdf0d0", "#a07818"},
                                             {"#fbd5d5", "#c02828"},
                                             {"#ffffff", "#ffffff"}}};
  return kColours[static_cast<size_t>(style)];
}

// For an HTML-like label, in which Graphviz reads backslashes too.
std::string escape(std::string_view text, size_t limit = 100) {
  std::string escaped;
  for (const char c : printable(text.substr(0, limit))) {
    escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(c == '\\' ? 2 : 1, c);
  }
  return text.size() > limit ? escaped + "..." : escaped;
}

std::string lines_of(const std::vector<std::string>& lines) {
  std::vector<std::string> escaped;
  escaped.reserve(lines.size());
  for (const std::string& line : lines) escaped.push_back(escape(line, 48));
  return join(escaped, "<br/>");
}

std::string table_of(std::string_view rows, int spacing) {
  return fmt::format(R"(<table border="0" cellborder="0" cellpadding="0" cellspacing="{}">{}</table>)",
                     spacing, rows);
}

std::string row_of(std::string_view content) { return fmt::format("<tr><td>{}</td></tr>", content); }

std::string sockets_of(const std::vector<Graph::Rail>& rails) {
  if (rails.empty()) return "";
  std::string cells;
  for (const auto& [number, style] : rails) {
    const bool is_fault = style == Graph::Style::fault;
    cells += fmt::format(
        R"(<td port="r{0}" border="1" width="15" color="{1}" bgcolor="{2}"><font point-size="11" color="{3}">{0}</font></td>)",
        number, colours_of(style).line, is_fault ? colours_of(style).line : "white",
        is_fault ? "white" : "black");
  }
  return row_of(table_of(R"(<tr><td><font point-size="11">rail </font></td>)" + cells + "</tr>", 1));
}

std::string stack_of(const std::vector<Graph::Style>& trays) {
  std::string rows;
  for (const Graph::Style style : trays)
    rows += fmt::format(R"(<tr><td width="26" height="3" bgcolor="{}"></td></tr>)", colours_of(style).line);
  return table_of(rows, 1);
}

}  // namespace

Graph::Graph(std::string_view title)
    : text_(fmt::format("graph topology {{\n"
                        "  graph [label=<{} >, labelloc=t, fontname=Helvetica, fontsize=18, nodesep=0.15, "
                        "ranksep=0.45, pad=0.2, newrank=true];\n"
                        "  node [shape=plain, fontname=Helvetica, fontsize=12];\n"
                        "  edge [fontname=Helvetica, fontsize=11];\n",
                        escape(title))) {}

int Graph::node(const Box& box) {
  const std::string text = lines_of(box.lines);
  std::string rows = sockets_of(box.rails_above);
  rows +=
      row_of(box.trays.empty()
                 ? text
                 : table_of(fmt::format("<tr><td>{}</td><td>{}</td></tr>", stack_of(box.trays), text), 2));
  const Colours fault = colours_of(Style::fault);
  if (!box.warnings.empty()) {
    rows += fmt::format(R"(<tr><td bgcolor="{}"><font color="white">{}</font></td></tr>)", fault.line,
                        lines_of(box.warnings));
  }
  rows += sockets_of(box.rails_below);
  const auto [fill, line] = colours_of(box.style);
  text_ += fmt::format(
      R"(  n{} [label=<<table border="{}" cellborder="0" cellpadding="2" cellspacing="1" color="{}" bgcolor="{}">{}</table>>];)"
      "\n",
      nodes_, box.warnings.empty() ? 1 : 2, box.warnings.empty() ? line : fault.line, fill, rows);
  return nodes_++;
}

void Graph::edge(Style style, int upper, int lower, std::string_view label) {
  text_ += fmt::format("  n{} -- n{} [color=\"{}\", penwidth={}{}];\n", upper, lower, colours_of(style).line,
                       style == Style::fault ? 2.5 : 1.0,
                       label.empty() ? "" : ", label=<&#160;" + escape(label) + "&#160;>");
}

void Graph::rail_edge(const Rail& rail, int upper, int lower) {
  text_ += fmt::format("  n{0}:r{2}:s -- n{1}:r{2}:n [color=\"{3}\", penwidth={4}];\n", upper, lower,
                       rail.number, colours_of(rail.style).line, rail.style == Style::fault ? 3 : 1.5);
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
      "  subgraph cluster{} {{\n  graph [label=<{} >, fontsize=14, color=\"#a07818\", style=rounded];\n",
      frames_++, escape(title));
}

void Graph::end_frame() { text_ += "  }\n"; }

std::string Graph::finish() && { return std::move(text_) + "}\n"; }

}  // namespace weft
