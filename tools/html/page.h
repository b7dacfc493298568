// One self-contained HTML page: no script, and nothing to fetch.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topology/model/topology.h"

namespace weft::html {

// Markup, as against text, which is always escaped on its way in.
struct Markup {
  std::string source;
};

// For elements and quoted attributes.
std::string escape(std::string_view text);

enum class Tone { good, doubt, fault };

struct Notice {
  Tone tone;
  std::string label;
  std::string text;
  std::string time;
};

using Row = std::vector<std::string>;

class Page {
 public:
  Page(std::string_view title, std::string_view summary);

  void heading(std::string_view text);
  void paragraph(std::string_view text);
  void notices(const std::vector<Notice>& list);
  // Side by side, as far as they fit.
  void figures(const std::vector<Markup>& list);
  // Folded if it is long.
  void table(std::string_view caption, const Row& header, const std::vector<Row>& rows);
  // As a picture or, without Graphviz, as text.
  void topology(const Topology& topology);

  std::string finish() const;

 private:
  std::string source_;
};

}  // namespace weft::html
