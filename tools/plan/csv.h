// Tables as people type them and as spreadsheets save them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft::tools {

struct CsvRow {
  int line = 0;
  std::vector<std::string> cells;  // trimmed; as many as the header has
};

struct Csv {
  char separator = ',';
  CsvRow header;               // in lower case
  std::vector<CsvRow> titles;  // the lines above it, split at the separator and without comments
  std::vector<CsvRow> rows;
};

// The header is the first line that has these columns, and titles may precede it. It shows whether cells
// are separated by commas, semicolons, tabs, a Markdown table's bars or spaces. Quotes are those of RFC 4180.
// Empty rows and comments are left out. Throws ErrorCode::invalid_argument.
Csv read_csv(std::string_view text, std::span<const std::string_view> columns);

}  // namespace weft::tools
