#include "tools/plan/csv.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/text.h"
#include "topology/read/paste.h"

namespace weft::tools {
namespace {

class CsvReader {
 public:
  CsvReader(std::string_view text, char separator, int line)
      : rest_(text),
        ends_(separator == ' ' ? std::string(" \t\n") : std::string{separator, '\n'}),
        blanks_(separator == '\t' ? " " : " \t"),
        line_(line) {}

  bool is_done() const { return rest_.empty(); }

  CsvRow read_row() {
    CsvRow row{line_};
    skip_blanks();
    if (take('#')) take_up_to(rest_.find('\n'));
    do {
      skip_blanks();
      row.cells.emplace_back(trim(take('"') ? read_quoted() : read_plain()));
    } while (!rest_.empty() && take_one() != '\n');
    ++line_;
    // A spreadsheet quotes a comment that has a separator in it.
    if (row.cells.front().starts_with('#')) row.cells.clear();
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    return row;
  }

 private:
  std::string_view take_up_to(size_t end) {
    const std::string_view taken = rest_.substr(0, end);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  char take_one() { return take_up_to(1).front(); }
  bool take(char wanted) { return rest_.starts_with(wanted) && take_one() == wanted; }
  void skip_blanks() { take_up_to(rest_.find_first_not_of(blanks_)); }

  // Inside a row, a comment's sign stands alone. So "layer #3" is none, and nor is a spreadsheet's "#REF!".
  std::string read_plain() {
    const std::string_view cell = rest_.substr(0, rest_.find_first_of(ends_));
    const size_t comment = fmt::format(" {}", rest_.substr(0, cell.size() + 1)).find(" # ");
    take_up_to(comment == std::string_view::npos ? cell.size() : rest_.find('\n'));
    return std::string(cell.substr(0, comment));
  }

  std::string read_quoted() {
    std::string cell(take_up_to(rest_.find('"')));
    while (rest_.starts_with("\"\"")) {
      take_one();
      cell += take_up_to(rest_.find('"', 1));
    }
    if (!take('"')) fail_at(line_, "a quote is not closed");
    if (!trim(read_plain()).empty()) fail_at(line_, "text follows a closing quote");
    line_ += static_cast<int>(std::ranges::count(cell, '\n'));
    std::ranges::replace(cell, '\n', ' ');
    return cell;
  }

  std::string_view rest_;
  std::string ends_;  // of a cell
  const char* blanks_;
  int line_;
};

// For lines that need not be well formed. It leaves out empty cells.
std::vector<std::string> rough_cells(std::string_view line, char separator) {
  std::vector<std::string> cells;
  if (line.starts_with('#') || line.starts_with("\"#")) return cells;
  for (const std::string_view cell :
       split(line, separator == ' ' ? kBlanks : std::string_view(&separator, 1)))
    cells.push_back(to_lower(fmt::format("{}", fmt::join(split(cell, " \t\""), " "))));
  return cells;
}

bool is_header(std::string_view line, char separator, std::span<const std::string_view> columns) {
  const std::string lower = to_lower(line);
  return std::ranges::all_of(columns, [&](std::string_view column) {
    return lower.find(column) != std::string::npos &&
           std::ranges::count(rough_cells(line, separator), column) > 0;
  });
}

// Empty, or the rule under a Markdown table's header.
bool is_blank(const CsvRow& row) {
  return std::ranges::all_of(
      row.cells, [](const std::string& cell) { return cell.find_first_not_of("-:") == std::string::npos; });
}

}  // namespace

Csv read_csv(std::string_view text, std::span<const std::string_view> columns) {
  const std::string clean = plain_text(text);
  // Spaces come last, as a title may have the columns' names among its words.
  for (const char separator : {',', ';', '\t', '|', ' '}) {
    Lines lines(clean);
    while (lines.next() && !is_header(lines.text(), separator, columns)) {
    }
    if (lines.text().empty()) continue;
    const size_t start = clean.rfind('\n', lines.text().data() - clean.data()) + 1;
    CsvReader reader(std::string_view(clean).substr(start), separator, lines.number());
    Csv csv{separator, reader.read_row()};
    for (std::string& name : csv.header.cells) name = to_lower(name);
    for (Lines above(std::string_view(clean).substr(0, start)); above.next();)
      csv.titles.push_back({above.number(), rough_cells(above.text(), separator)});
    while (!reader.is_done()) {
      CsvRow row = reader.read_row();
      if (row.cells.size() > csv.header.cells.size())
        fail_at(row.line,
                "it has {} cells, but the header has {}. Put quotes around a cell that has a '{}' in it",
                row.cells.size(), csv.header.cells.size(), separator);
      if (is_blank(row)) continue;
      row.cells.resize(csv.header.cells.size());
      csv.rows.push_back(std::move(row));
    }
    return csv;
  }
  fail(ErrorCode::invalid_argument, "no line is a header with the columns {}", fmt::join(columns, " and "));
}

}  // namespace weft::tools
