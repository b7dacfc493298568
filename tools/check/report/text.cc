// The formats that are lines: the terminal's, CSV and the hostfile.
#include "support/text.h"

#include <cctype>

#include "tools/check/judge/judge.h"
#include "tools/check/report/report.h"

namespace weft::checking {
namespace {

constexpr size_t kMostLines = 40;

std::string format_table(const Table& table) {
  if (table.rows.empty()) return {};
  std::vector<std::vector<std::string>> rows{table.header};
  rows.insert(rows.end(), table.rows.begin(), table.rows.end());
  std::vector<size_t> widths(table.header.size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text = fmt::format("\n{}\n", table.caption);
  for (const auto& row : rows) {
    text += fmt::format("  {:<{}}", row[0], widths[0]);
    for (size_t column = 1; column < row.size(); ++column)
      text += fmt::format("  {:>{}}", row[column], widths[column]);
    text += '\n';
  }
  return text;
}

std::string format_list(std::string_view heading, const std::vector<std::string>& lines) {
  if (lines.empty()) return {};
  std::string text = fmt::format("\n{}\n", heading);
  for (size_t line = 0; line < std::min(lines.size(), kMostLines); ++line)
    text += "  " + printable(lines[line]) + '\n';
  if (lines.size() > kMostLines)
    text += fmt::format("  and {} more; --format json lists them all\n", lines.size() - kMostLines);
  return text;
}

// A spreadsheet takes a cell that starts with one of these for a formula, quoted or not.
std::string csv_text(std::string_view text) {
  std::string cell = trim(text).find_first_of("=+-@") == 0 ? "\"'" : "\"";
  for (const char letter : printable(text)) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

bool fits_a_hostfile(const std::string& name) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  };
  return !name.starts_with('-') && std::ranges::all_of(name, is_plain);
}

}  // namespace

std::string verdict_text(const Report& report) {
  std::vector<std::string> findings;
  findings.reserve(report.verdict.findings.size());
  for (const Finding& finding : report.verdict.findings)
    findings.push_back(fmt::format("{}: {} ({})", finding.kind, finding.message, when(report, finding)));
  std::vector<std::string> warnings;
  warnings.reserve(report.warnings.size());
  for (const Warning& warning : report.warnings) warnings.push_back(to_string(warning));
  std::vector<std::string> doubts;
  std::ranges::transform(report.verdict.doubts, std::back_inserter(doubts), &Doubt::message);
  return format_list("Warnings", warnings) + format_list("Too weak to call", doubts) +
         (findings.empty() ? '\n' + all_clear(report) + '\n' : format_list("Faults", findings));
}

std::string to_text(const Report& report) {
  // What matters most comes last, where a terminal leaves it.
  return report.provenance.line() + '\n' + (report.layout.hosts.empty() ? "" : headline(report) + '\n') +
         format_table(version_table(report)) + format_table(rail_table(report)) +
         format_table(figure_table(report)) + format_table(gpu_table(report)) +
         format_table(counter_table(report)) + format_list("Notes", report.notes) + verdict_text(report);
}

std::string to_csv(const Report& report) {
  const Expectations expectations(report.layout, report.measured, report.standards);
  std::string text = "rail,from,to,gbit_per_s,expected_gbit_per_s,latency_us,retests,wrong_bytes,error\n";
  for (int rail = 0; rail < report.layout.rail_count(); ++rail) {
    for (const auto& [path, reading] : report.measured.rails[rail].pairs) {
      text += fmt::format(
          "{},{},{},{:.4f},{:.4f},{:.2f},{},{},{}\n", csv_text(report.layout.rails[rail].name),
          csv_text(report.layout.hosts[path.from].name), csv_text(report.layout.hosts[path.to].name),
          reading.gbit_per_s, expectations.of(Metric::bandwidth, rail, path).value, reading.latency_us,
          reading.retests, reading.wrong_bytes, csv_text(reading.error));
    }
  }
  return text;
}

std::string to_hostfile(const Report& report) {
  std::map<int, std::string> reasons;
  for (const Finding& finding : report.verdict.findings) {
    for (const int host : finding.hosts) reasons.emplace(host, finding.kind);
  }
  std::string text = report.is_complete ? "" : "# The check did not run to its end.\n";
  for (int host = 0; host < report.layout.host_count(); ++host) {
    const HostSlot& slot = report.layout.hosts[host];
    if (!fits_a_hostfile(slot.name)) reasons.emplace(host, "not a host name");
    text += reasons.contains(host) ? fmt::format("# {}: {}\n", printable(slot.name), reasons[host])
                                   : fmt::format("{} slots={}\n", slot.name, slot.ranks.size());
  }
  return text;
}

}  // namespace weft::checking
