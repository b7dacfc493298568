#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft {

// Builds DOT. Nodes are numbered, and all other text is escaped, so a name can never become syntax.
class Graph {
 public:
  enum class Style { cpu, pcie, gpu, nvlink, network, host, fault, empty };

  struct Rail {
    int number = 0;
    Style style = Style::network;
  };

  // Empty lines are left out, and long ones cut.
  struct Box {
    Style style = Style::host;
    std::vector<std::string> lines;
    std::vector<std::string> warnings;  // shown in red, as is the outline then
    std::vector<Rail> rails_above;      // numbered sockets along the top
    std::vector<Rail> rails_below;
    std::vector<Style> trays;  // a rack's slots, stacked beside the lines
  };

  explicit Graph(std::string_view title);

  int node(const Box& box);
  // The first node is drawn above the second.
  void edge(Style style, int upper, int lower, std::string_view label = {});
  // Joins the two nodes' sockets for the rail.
  void rail_edge(const Rail& rail, int upper, int lower);
  void invisible_edge(int upper, int lower);
  void same_row(const std::vector<int>& nodes);
  void left_to_right(const std::vector<int>& nodes);
  void begin_frame(std::string_view title);
  void end_frame();

  std::string finish() &&;

 private:
  std::string text_;
  int nodes_ = 0;
  int frames_ = 0;
};

}  // namespace weft
