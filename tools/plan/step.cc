#include "tools/plan/step.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <regex>

#include "collectives/wire.h"
#include "support/log.h"
#include "support/text.h"
#include "tools/collective_names.h"
#include "tools/plan/csv.h"
#include "topology/read/paste.h"

namespace weft::tools {
namespace {

constexpr size_t kMaxStepFileBytes = 16 * kMiB;
constexpr size_t kLongestNumber = 40;
constexpr std::array<std::string_view, 2> kNeededColumns{"collective", "bytes"};
constexpr std::array<std::string_view, 8> kKnownColumns{"collective", "bytes", "group", "count",
                                                        "name",       "type",  "op",    "wire"};

// The place of each known column.
std::map<std::string, size_t> find_columns(const CsvRow& header) {
  static const std::map<std::string, std::string> aliases{
      {"over", "group"}, {"datatype", "type"}, {"dtype", "type"}};
  std::map<std::string, size_t> columns;
  for (size_t index = 0; index < header.cells.size(); ++index) {
    const std::string& cell = header.cells[index];
    const std::string& name = aliases.contains(cell) ? aliases.at(cell) : cell;
    if (std::ranges::count(kKnownColumns, name) > 0) {
      if (!columns.emplace(name, index).second) fail_at(header.line, "there are two columns '{}'", name);
    } else if (!name.empty()) {
      warn("the step's column '{}' is ignored; the known ones are {}", printable(name),
           fmt::join(kKnownColumns, ", "));
    }
  }
  return columns;
}

// Sorting a table moves rows above its header, where they would pass for titles.
void refuse_calls_above_header(const Csv& csv) {
  const auto is_collective = [](const std::string& cell) {
    try {
      parse_step_collective(cell);
      return true;
    } catch (const Failure&) {
      return false;
    }
  };
  const auto is_number = [](const std::string& cell) { return cell.find_first_of("0123456789") == 0; };
  for (const CsvRow& title : csv.titles) {
    if (std::ranges::any_of(title.cells, is_number) && std::ranges::any_of(title.cells, is_collective))
      fail_at(title.line, "this call is above the header on line {}; move it, or start it with a #",
              csv.header.line);
  }
}

// "1.5 GiB", "1,5 GiB", "1,048,576" or "2e9". A mark before three digits may set off thousands or a fraction,
// and is refused unless the rest settles it. Spreadsheets that use points for thousands save semicolons.
double parse_amount(const std::string& text, char separator, bool takes_unit) {
  static const std::regex amount(R"(([0-9][0-9.,' ]*)([eE][+-]?[0-9]+)? *([a-zA-Z]*))");
  static const std::regex thousands(R"([1-9][0-9]{0,2}([.,' ])[0-9]{3}(\1[0-9]{3})*)");
  static const std::regex known_unit("b|[kmgt](i?b)?", std::regex::icase);
  const auto refuse = [&] {
    fail(ErrorCode::invalid_argument, "'{:.40}' is not {}", text,
         takes_unit ? "a size, such as 8, 4K, 64 MiB or 1.5G" : "a count, such as 1 or 32");
  };
  std::smatch parts;
  if (text.size() > kLongestNumber || !std::regex_match(text, parts, amount)) refuse();
  std::string number(trim(parts.str(1)));
  const std::string unit = parts.str(3);

  if (std::smatch marks; !parts[2].matched && std::regex_match(number, marks, thousands)) {
    const char mark = marks.str(1).front();
    const bool fraction_is_not_whole = unit.empty() && !number.ends_with("000");
    const bool sets_off_thousands =
        marks[2].matched || mark == ' ' || mark == '\'' || (mark == ',' && fraction_is_not_whole);
    const bool is_fraction = mark == '.' && !unit.empty() && separator != ';';
    if (!sets_off_thousands && !is_fraction)
      fail(ErrorCode::invalid_argument,
           "in '{}', '{}' could set off thousands or a fraction; write the number without it", text, mark);
    if (sets_off_thousands) std::erase(number, mark);
  }
  std::ranges::replace(number, ',', '.');
  number += parts.str(2);
  double value = 0;
  const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), value);
  if (error != std::errc() || end != number.data() + number.size()) refuse();
  if (!unit.empty()) {
    if (!takes_unit || !std::regex_match(unit, known_unit)) refuse();
    value = std::round(value * static_cast<double>(parse_bytes("1" + unit)));
  }
  if (value != std::floor(value) || value > 0x1p50) refuse();
  return value;
}

}  // namespace

std::vector<StepCall> read_step(const std::string& path, const Mesh& mesh, const CallOptions& defaults,
                                const std::optional<std::string>& over) {
  const auto read = [&] {
    const Csv csv = read_csv(read_text_file(path, kMaxStepFileBytes), kNeededColumns);
    const std::map<std::string, size_t> columns = find_columns(csv.header);
    refuse_calls_above_header(csv);
    if (csv.rows.empty()) fail_at(csv.header.line, "no call follows the header");

    const auto call_of = [&](const CsvRow& row) {
      const auto cell = [&](const char* column, const std::string& otherwise = "") {
        return columns.contains(column) && !row.cells[columns.at(column)].empty()
                   ? row.cells[columns.at(column)]
                   : otherwise;
      };
      const auto amount = [&](const std::string& text, bool takes_unit) {
        return static_cast<size_t>(parse_amount(text, csv.separator, takes_unit));
      };
      if (cell("collective").empty()) fail(ErrorCode::invalid_argument, "the collective is missing");
      const CollectiveKind kind = parse_step_collective(cell("collective"));
      Collective call =
          make_call(kind, {cell("type", defaults.type), cell("op", defaults.op), cell("wire", "plain")});
      if (cell("wire").empty() && can_convert(call)) call = with_wire(call, defaults.wire);
      if (cell("bytes").empty() && kind != CollectiveKind::barrier)
        fail(ErrorCode::invalid_argument, "the bytes are missing");
      return StepCall{row.line,
                      printable(cell("name")),
                      call,
                      amount(cell("bytes", "0"), true),
                      mesh.group_name(cell("group", over.value_or(mesh.empty() ? kWorld : ""))),
                      amount(cell("count", "1"), false)};
    };
    std::vector<StepCall> calls;
    calls.reserve(csv.rows.size());
    for (const CsvRow& row : csv.rows)
      calls.push_back(in_context(fmt::format("line {}", row.line), [&] { return call_of(row); }));
    return calls;
  };
  return in_context(path, read);
}

}  // namespace weft::tools
