#include "tools/html/charts.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "support/text.h"

namespace weft::html {
namespace {

constexpr double kWidth = 560;
constexpr double kLetterWidth = 7.2;
constexpr double kWideLetterWidth = 8.2;  // names may be in capitals
constexpr int kMostCellsASide = 32;
constexpr size_t kLongestLabel = 22;

// Okabe and Ito's, which people with colour blindness can tell apart, and a grey.
constexpr std::array kLineColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                  "#e69f00", "#56b4e9", "#000",    "#888"};
// From the best to the worst they also get darker, so that they survive in grey.
constexpr std::array kHeatColours{"#d3ebe2", "#f7d154", "#ec8a3c", "#b3261e", "#1c1c1c"};
constexpr const char* kCpuBoundColour = "#b9c8e8";

// Host names differ at their ends.
std::string shorten(const std::string& label) {
  if (label.size() <= kLongestLabel) return label;
  size_t start = label.size() - kLongestLabel + 1;
  while (start < label.size() && (label[start] & 0xc0) == 0x80) ++start;
  return "…" + label.substr(start);
}

double room_for(const std::vector<std::string>& labels) {
  size_t letters = 1;
  for (const std::string& label : labels) letters = std::max(letters, std::min(label.size(), kLongestLabel));
  return static_cast<double>(letters) * kWideLetterWidth + 10;
}

std::string text_at(double x, double y, std::string_view anchor, std::string_view text,
                    std::string_view more = "") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" dy=".35em" text-anchor="{}"{}>{}</text>)", x, y, anchor,
                     more, escape(text));
}

Markup figure(std::string_view title, double height, const std::string& content) {
  return {
      fmt::format("<figure><figcaption>{0}</figcaption><svg role=\"img\" aria-label=\"{0}\" viewBox=\"0 0 "
                  "{1} {2:.0f}\">{3}</svg></figure>\n",
                  escape(title), kWidth, height, content)};
}

// Entries flow from left to right.
class Legend {
 public:
  Legend(std::string& svg, double top) : svg_(svg), y_(top) {}

  // `sample` is drawn in a box of 20 by 12 around (10, 0).
  void add(const std::string& sample, const std::string& name) {
    const double width = 40 + static_cast<double>(name.size()) * kLetterWidth;
    if (x_ > 0 && x_ + width > kWidth) x_ = 0, y_ += 18;
    svg_ += fmt::format(R"svg(<g transform="translate({:.0f} {:.0f})">{}{}</g>)svg", x_, y_, sample,
                        text_at(25, 0, "start", name));
    x_ += width;
  }
  double bottom() const { return y_ + 12; }

 private:
  std::string& svg_;
  double x_ = 0;
  double y_;
};

class Axis {
 public:
  // From `low` to `high` in pixels. A base of 0 makes it linear from zero.
  Axis(const std::vector<double>& values, double base, double low, double high)
      : base_(base), low_(low), high_(high) {
    const auto [least, most] = std::ranges::minmax(values);
    if (base == 0) {
      const double power = std::pow(10, std::floor(std::log10(most)));
      step_ = power * (most / power <= 1.5 ? 0.25 : most / power <= 3 ? 0.5 : most / power <= 6 ? 1 : 2);
    } else {
      first_ = std::floor(scale(least) + 1e-9);
      step_ = std::max(1.0, std::ceil((scale(most) - first_) / 7));
    }
    last_ = base == 2 ? std::max(scale(most), first_ + 1)
                      : first_ + step_ * std::max(1.0, std::ceil((scale(most) - first_) / step_));
  }

  double place(double value) const {
    return low_ + (high_ - low_) * (scale(value) - first_) / (last_ - first_);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int tick = 0; first_ + tick * step_ <= last_ + 1e-9; ++tick)
      values.push_back(base_ == 0 ? tick * step_ : std::pow(base_, first_ + tick * step_));
    return values;
  }

 private:
  double scale(double value) const { return base_ == 0 ? value : std::log(value) / std::log(base_); }

  double base_;
  double low_;
  double high_;
  double first_ = 0;
  double last_ = 0;
  double step_ = 0;
};

}  // namespace

Markup line_chart(std::string_view title, const std::vector<Series>& series, bool log_values) {
  constexpr double kLeft = 62, kRight = kWidth - 28, kTop = 10, kBottom = 260;
  const auto is_shown = [](const Series::Point& point) {
    return point.bytes > 0 && point.value > 0 && std::isfinite(point.value);
  };
  std::vector<double> sizes;
  std::vector<double> values;
  for (const Series& one : series) {
    for (const Series::Point& point : one.points) {
      if (is_shown(point)) sizes.push_back(point.bytes), values.push_back(point.value);
    }
  }
  if (sizes.empty()) return {};
  const Axis across(sizes, 2, kLeft, kRight);
  const Axis up(values, log_values ? 10 : 0, kBottom, kTop);

  std::string svg;
  for (const double tick : across.ticks()) {
    svg += fmt::format(R"(<path d="M{:.1f} {}V{}" stroke="#e6e9ee"/>)", across.place(tick), kTop, kBottom);
    svg += text_at(across.place(tick), kBottom + 14, "middle", format_bytes(std::llround(tick)));
  }
  for (const double tick : up.ticks()) {
    svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#e6e9ee"/>)", kLeft, up.place(tick), kRight);
    svg += text_at(kLeft - 6, up.place(tick), "end", fmt::format("{:.7g}", tick));
  }
  Legend legend(svg, kBottom + 38);
  size_t solid = 0;
  for (const Series& one : series) {
    // A prediction has the colour of the measurement before it.
    solid += !one.is_dashed || solid == 0;
    const char* const colour = kLineColours[(solid - 1) % kLineColours.size()];
    const std::string stroke = fmt::format(R"(fill="none" stroke="{}" stroke-width="2"{})", colour,
                                           one.is_dashed ? R"( stroke-dasharray="5 4")" : "");
    std::string points;
    for (const Series::Point& point : one.points) {
      if (!is_shown(point)) continue;
      const double x = across.place(point.bytes);
      const double y = up.place(point.value);
      points += fmt::format("{:.1f},{:.1f} ", x, y);
      svg += fmt::format(
          R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"><title>{}, {}: {:.4g}</title></circle>)", x, y,
          one.is_dashed ? 1.5 : 3, colour, escape(one.name), format_bytes(std::llround(point.bytes)),
          point.value);
    }
    svg += fmt::format(R"(<polyline points="{}" {}/>)", points, stroke);
    legend.add(fmt::format(R"(<path d="M0 0H20" {}/>)", stroke), one.name);
  }
  return figure(title, legend.bottom(), svg);
}

HeatMap fold(HeatMap map) {
  const int group = (static_cast<int>(map.rows.size()) - 1) / kMostCellsASide + 1;
  std::map<std::pair<int, int>, HeatMap::Cell> worst;
  for (HeatMap::Cell& cell : map.cells) {
    const std::pair place(cell.row /= group, cell.column /= group);
    const auto [entry, is_new] = worst.try_emplace(place, cell);
    const auto standing = [&](const HeatMap::Cell& one) {
      return one.is_cpu_bound ? map.steps[1] : one.share;
    };
    if (!is_new && standing(cell) < standing(entry->second)) entry->second = cell;
  }
  map.cells.clear();
  for (auto& [place, cell] : worst) map.cells.push_back(std::move(cell));
  if (group == 1) return map;
  map.columns.clear();
  for (size_t first = 0; first < map.rows.size(); first += group) map.columns.push_back(map.rows[first]);
  map.rows = map.columns;
  map.title += fmt::format(", by the worst of {0} × {0}", group);
  return map;
}

Markup draw(const HeatMap& map) {
  if (map.cells.empty()) return {};
  const auto rows = static_cast<double>(map.rows.size());
  const auto columns = static_cast<double>(map.columns.size());
  const double left = room_for(map.rows);
  const double width = std::min((kWidth - left - 4) / columns, 64.0);
  const double height = std::clamp(width, 13.0, 26.0);
  const bool is_upright = room_for(map.columns) - 10 <= width;
  const double top = is_upright ? 20 : room_for(map.columns);
  const std::string font = width < 15 ? R"( font-size="11")" : "";

  std::string svg =
      fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="#f6f7f9"/>)", left, top,
                  columns * width, rows * height);
  for (int row = 0; row < std::ssize(map.rows); ++row)
    svg += text_at(left - 6, top + (row + 0.5) * height, "end", shorten(map.rows[row]), font);
  for (int column = 0; column < std::ssize(map.columns); ++column) {
    const double x = left + (column + 0.5) * width;
    const std::string label = shorten(map.columns[column]);
    svg += is_upright ? text_at(x, top - 10, "middle", label)
                      : text_at(6 - top, x, "start", label, font + R"svg( transform="rotate(-90)")svg");
  }
  for (const HeatMap::Cell& cell : map.cells) {
    const auto grade =
        std::ranges::count_if(map.steps, [&](double step) { return cell.share < step; }) + (cell.share == 0);
    const double x = left + cell.column * width;
    const double y = top + cell.row * height;
    svg += fmt::format(
        R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"><title>{}</title></rect>)",
        x + 0.5, y + 0.5, width - 1, height - 1, cell.is_cpu_bound ? kCpuBoundColour : kHeatColours[grade],
        escape(cell.hint));
    if (cell.text.empty() || static_cast<double>(cell.text.size()) * kLetterWidth > width - 2) continue;
    svg += text_at(x + width / 2, y + height / 2, "middle", cell.text,
                   grade > 2 && !cell.is_cpu_bound ? R"( pointer-events="none" fill="#fff")"
                                                   : R"( pointer-events="none")");
  }
  Legend legend(svg, top + rows * height + 18);
  const auto explain = [&](const char* colour, const std::string& name) {
    legend.add(fmt::format(R"(<rect y="-6" width="20" height="12" fill="{}"/>)", colour), name);
  };
  for (size_t grade = 0; grade < kHeatColours.size(); ++grade) {
    const std::string name = grade == 4   ? "failed"
                             : grade == 3 ? fmt::format("below {:.0f}%", 100 * map.steps[2])
                                          : fmt::format("from {:.0f}%", 100 * map.steps[grade]);
    explain(kHeatColours[grade], name);
  }
  if (std::ranges::any_of(map.cells, &HeatMap::Cell::is_cpu_bound))
    explain(kCpuBoundColour, "held up by the processor");
  return figure(map.title, legend.bottom(), svg);
}

}  // namespace weft::html
