// Figures for a Page, as inline SVG.
#pragma once

#include <array>

#include "tools/html/page.h"

namespace weft::html {

struct Series {
  struct Point {
    double bytes;
    double value;
  };
  std::string name;
  std::vector<Point> points;
  bool is_dashed = false;  // for what is predicted
};

// A value against the message size. Points that a logarithmic axis cannot show are left out.
Markup line_chart(std::string_view title, const std::vector<Series>& series, bool log_values);

struct HeatMap {
  struct Cell {
    int row;
    int column;
    double share;               // of what it should be; 0 for no result at all
    std::string text;           // shown if there is room
    std::string hint;           // shown under the pointer
    bool is_cpu_bound = false;  // so its share says nothing of the path
  };
  std::string title;
  std::vector<std::string> rows;
  std::vector<std::string> columns;
  std::vector<Cell> cells;
  std::array<double, 3> steps;  // the lowest shares of the three best colours
};

// For a square map: joins neighbouring rows and columns until it is legible. A cell keeps the worst of those
// that fall into it, and the title says so.
HeatMap fold(HeatMap map);

Markup draw(const HeatMap& map);

}  // namespace weft::html
