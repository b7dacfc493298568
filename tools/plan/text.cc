// The text form is made from the JSON form, so the two cannot disagree.
#include "support/text.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "tools/plan/report.h"

namespace weft::tools {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& json) { return json.is_string() ? json.get<std::string>() : json.dump(); }
std::string bytes_of(const Json& json) { return format_bytes(json.get<size_t>()); }

std::string time_of(const Json& json) {
  const auto microseconds = json.get<double>();
  if (microseconds >= 1e6) return fmt::format("{:.2f} s", microseconds / 1e6);
  return microseconds >= 1e3 ? fmt::format("{:.2f} ms", microseconds / 1e3)
                             : fmt::format("{:.1f} us", microseconds);
}

std::string subject_of(const Json& report) {
  if (report.contains("groups")) return "a step";
  std::string text = text_of(report["collective"]);
  if (report.contains("layer")) return text + fmt::format(" ({})", text_of(report["layer"]));
  if (report["collective"] == "barrier") return text;
  if (report.contains("bytes")) text += " of " + bytes_of(report["bytes"]);
  return text + fmt::format(" ({}{}{})", text_of(report["type"]),
                            report["op"] == "none" ? "" : ", " + text_of(report["op"]),
                            report["wire"] == "plain" ? "" : ", " + text_of(report["wire"]) + " on the wire");
}

std::string tier_line(const Json& tier) {
  std::string text = fmt::format("  {:<30}{} of up to {} ranks, {:.4g} GB/s a rank", text_of(tier["name"]),
                                 count_of(tier["groups"], "group"), text_of(tier["ranks"]),
                                 tier["gbyte_per_s"].get<double>());
  if (tier["rate_is_assumed"] == true) text += " (assumed)";
  if (tier["gbyte_per_s"] < tier["alone_gbyte_per_s"])
    text += fmt::format(" ({:.4g} without siblings)", tier["alone_gbyte_per_s"].get<double>());
  if (tier["nics_per_host"] > 0) text += fmt::format(", {} a host", count_of(tier["nics_per_host"], "NIC"));
  if (tier["oversubscription"] > 1)
    text += fmt::format(", {:.3g}:1 oversubscribed", tier["oversubscription"].get<double>());
  return text + '\n';
}

std::string group_text(const Json& group, bool has_mesh) {
  std::string text;
  if (has_mesh) {
    text = fmt::format("Over {}: {}{}{} on {}", text_of(group["over"]),
                       group["siblings"] > 1 ? text_of(group["siblings"]) + " sibling groups of " : "",
                       count_of(group["ranks"], "rank"),
                       group["siblings"] == 1 ? ""
                       : group["siblings_are_alike"] == true
                           ? ", each"
                           : "; the slowest starts at rank " + text_of(group["first_rank"]) + " and is",
                       count_of(group["hosts"], "host")) +
           '\n';
  }
  if (group["shared_cores"] > 0)
    text += fmt::format("  The ranks share {}.\n", count_of(group["shared_cores"], "core"));
  for (const Json& tier : group["tiers"]) text += tier_line(tier);
  return text;
}

// The system, the links of each group, and what is not known of them.
std::string heading(const Json& report) {
  const Json groups = report.contains("groups") ? report["groups"] : Json::array({report});
  std::vector<std::string> mesh;
  for (const Json& dimension : report["mesh"])
    mesh.push_back(text_of(dimension["name"]) + '=' + text_of(dimension["size"]));
  std::string text =
      fmt::format("{} in {} memory, {} on {}{}{}\n", subject_of(report),
                  report["device"] == "cuda" ? "GPU" : "host", count_of(report["job_ranks"], "rank"),
                  count_of(report["job_hosts"], "host"), mesh.empty() ? "" : ", mesh " + join(mesh, ","),
                  groups[0]["reproducible"] == true ? ", reproducible" : "");
  std::string unknown;
  for (const Json& note : report["notes"]) unknown += fmt::format("Note: {}\n", text_of(note));
  for (const Json& group : groups) {
    text += group_text(group, !mesh.empty());
    for (const Json& assumption : group["assumptions"]) {
      const std::string line = fmt::format("Assumed: {}\n", text_of(assumption));
      if (unknown.find(line) == std::string::npos) unknown += line;
    }
  }
  return text + unknown;
}

std::string caveat(bool rate_is_assumed, bool marks_times) {
  return fmt::format("\nAll times are predictions, not measurements.{}\n\n",
                     !rate_is_assumed ? ""
                     : marks_times    ? " Those with a ~ rest on assumed rates."
                                      : " They rest on assumed rates.");
}

std::string marked_time(const Json& time, const Json& rate_is_assumed) {
  return (rate_is_assumed == true ? "~" : "") + time_of(time);
}

// `alignment` has '<' or '>' for each column. Columns with nothing under their heading are left out.
std::string table_text(std::string_view alignment, const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column < alignment.size(); ++column) {
    const auto is_empty = [&](const auto& row) { return row[column].empty(); };
    if (std::all_of(rows.begin() + 1, rows.end(), is_empty)) continue;
    size_t width = 0;
    for (const auto& row : rows) width = std::max(width, row[column].size());
    for (size_t row = 0; row < rows.size(); ++row) {
      lines[row] += alignment[column] == '<' ? fmt::format("{:<{}}  ", rows[row][column], width)
                                             : fmt::format("{:>{}}  ", rows[row][column], width);
    }
  }
  std::string text;
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

std::string step_text(const Json& report) {
  std::vector<std::vector<std::string>> rows{
      {"name", "collective", "size", "over", "algorithm", "each", "count", "total", "share"}};
  for (const Json& call : report["calls"]) {
    rows.push_back({text_of(call["name"]), text_of(call["collective"]), bytes_of(call["bytes"]),
                    text_of(call["over"]), text_of(call["chosen"]),
                    marked_time(call["predicted_us"], call["rate_is_assumed"]), text_of(call["count"]),
                    marked_time(call["total_us"], call["rate_is_assumed"]),
                    fmt::format("{:.1f}%", 100 * call["share"].get<double>())});
  }
  return table_text("<<><<>>>>", rows) +
         fmt::format("\nTotal: {}, if no call overlaps another.\n",
                     marked_time(report["total_us"], report["rate_is_assumed"]));
}

std::string comparison_text(const Json& report) {
  const Json& systems = report["systems"];
  const bool is_step = report.contains("total");
  std::vector<std::vector<std::string>> rows{{"call", "count", "A", "algorithm", "B", "algorithm", "B / A"}};
  const auto add = [&](const Json& row) {
    std::vector<std::string>& cells = rows.emplace_back();
    cells = {row.value("name", "total"), is_step && row.contains("count") ? text_of(row["count"]) : ""};
    for (const int side : {0, 1}) {
      const bool is_call = row.contains("chosen");
      cells.push_back(marked_time(row["time_us"][side],
                                  is_call ? row["rate_is_assumed"][side] : systems[side]["rate_is_assumed"]));
      cells.push_back(is_call ? text_of(row["chosen"][side]) : "");
    }
    cells.push_back(row["ratio"].is_null() ? "-" : fmt::format("{:.2f}", row["ratio"].get<double>()));
  };
  for (const Json& row : report["rows"]) add(row);
  if (is_step) add(report["total"]);
  return fmt::format("A: {}\n{}\nB: {}\n{}", text_of(systems[0]["system"]), heading(systems[0]),
                     text_of(systems[1]["system"]), heading(systems[1])) +
         caveat(systems[0]["rate_is_assumed"] == true || systems[1]["rate_is_assumed"] == true, true) +
         table_text("<>><><>", rows);
}

std::string moe_table(const Json& report) {
  constexpr std::string_view kRow = "{:>8}  {:<10}{:>12}{:>14}{:>16}{:>14}\n";
  std::string text = fmt::format(kRow, "tokens", "call", "predicted", "memory", "in the domain", "network");
  for (const Json& call : report["calls"]) {
    text += fmt::format(kRow, text_of(call["tokens"]), text_of(call["call"]), time_of(call["predicted_us"]),
                        bytes_of(call["memory_bytes"]), bytes_of(call["domain_bytes"]),
                        bytes_of(call["network_bytes"]));
  }
  return text + "\nThe bytes are those of one rank, if every token picks its experts at random.\n";
}

std::string phase_line(const Json& phase) {
  std::string text = text_of(phase["collective"]);
  if (phase["repeats"] > 1) text = fmt::format("{} x {}", text_of(phase["repeats"]), text);
  if (phase["bytes"] > 0) text += " of " + bytes_of(phase["bytes"]);
  // For GPUs that scope is an NVLink domain, which may span hosts.
  if (phase["scope"] == "host") text += " in each domain of " + count_of(phase["ranks"], "rank");
  if (phase["scope"] == "rail") text += " along each rail";
  text += ": " + text_of(phase["backend"]);
  if (phase.contains("algorithm")) text += " " + text_of(phase["algorithm"]);
  if (phase.value("chunks", 1) > 1) text += fmt::format(" in {} chunks, each", text_of(phase["chunks"]));
  if (phase.contains("slices")) {
    text +=
        fmt::format(" among {}, {}{}", count_of(phase["groups"], "group"), count_of(phase["slices"], "slice"),
                    phase["fp32_partial_sums"] == true ? ", fp32 partial sums" : "");
  }
  return fmt::format("{:>36}    {}\n", time_of(phase["predicted_us"]), text);
}

std::string candidate_text(const Json& candidate, bool is_chosen) {
  std::string text =
      fmt::format("{} {:<22}{:>12}", is_chosen ? '*' : ' ',
                  text_of(candidate["name"]) + (candidate["on_standby"] == true ? " (standby)" : ""),
                  time_of(candidate["predicted_us"]));
  if (candidate.contains("simulated_us"))
    text += fmt::format(" (simulated: {})", time_of(candidate["simulated_us"]));
  const char* separator = "  a rank sends ";
  for (const Json& traffic : candidate["traffic"]) {
    text +=
        fmt::format("{}{} by {}", separator, bytes_of(traffic["bytes_per_rank"]), text_of(traffic["tier"]));
    separator = "; ";
  }
  if (candidate["nics_used"] > 0) text += "; " + count_of(candidate["nics_used"], "NIC") + " in use";
  text += '\n';
  for (const Json& phase : candidate["phases"]) text += phase_line(phase);
  if (candidate["overlapped_slices"] > 0)
    text += fmt::format("{:40}the rails carry each slice while the kernels work on its neighbours\n", "");
  return text;
}

std::string candidates_text(const Json& report) {
  std::string text;
  bool has_standby = false;
  bool standby_leads = false;
  for (const char* list : {"candidates", "passed_over"}) {
    for (const Json& candidate : report[list]) {
      text += candidate_text(candidate, candidate["name"] == report["chosen"]);
      has_standby |= candidate["on_standby"] == true;
      standby_leads |= candidate["predicted_us"] < report["candidates"][0]["predicted_us"];
    }
  }
  const Json& fastest = report["candidates"][0]["name"];
  const bool is_misled = report["reason"] == "predicted" && fastest != report["chosen"];
  const char* const why = report["reason"] == "forced"  ? "it is forced"
                          : report["reason"] == "tuned" ? "the tuning table names it"
                          : is_misled                   ? "a communicator plans as if it shared no link"
                          : standby_leads               ? "it is predicted fastest of those not on standby"
                                                        : "its predicted time is the lowest";
  text += fmt::format("\nChosen: {}, because {}.\n", text_of(report["chosen"]), why);
  if (is_misled)
    text +=
        fmt::format("WEFT_ALGORITHM={} forces the one that is predicted fastest here.\n", text_of(fastest));
  return has_standby
             ? text + "Plans on standby compete only if WEFT_ALGORITHM or a tuning table names them.\n"
             : text;
}

std::string sweep_text(const Json& report) {
  constexpr std::string_view kColumns = "{:>10}  {:<20}{:>10}   {:<20}{:>10}\n";
  std::string text = fmt::format(kColumns, "size", "chosen", "predicted", "best other", "predicted");
  for (const Json& size : report["sweep"]) {
    std::string chosen_time;
    const Json* other = nullptr;
    for (const Json& candidate : size["candidates"]) {
      if (candidate["name"] == size["chosen"]) {
        chosen_time = time_of(candidate["predicted_us"]);
      } else if (other == nullptr) {
        other = &candidate;
      }
    }
    text +=
        fmt::format(kColumns, bytes_of(size["bytes"]), text_of(size["chosen"]), chosen_time,
                    other ? text_of((*other)["name"]) : "-", other ? time_of((*other)["predicted_us"]) : "-");
  }
  text += report["crossovers"].empty() ? "\nNo crossovers.\n" : "\nCrossovers:\n";
  for (const Json& crossover : report["crossovers"])
    text += fmt::format("{:>10}  {} -> {}\n", bytes_of(crossover["bytes"]), text_of(crossover["from"]),
                        text_of(crossover["to"]));
  return text;
}

}  // namespace

std::string report_as_text(const Json& report) {
  if (report.contains("systems")) return comparison_text(report);
  const bool is_step = report.contains("groups");
  return heading(report) + caveat(report["rate_is_assumed"] == true, is_step) +
         (is_step                    ? step_text(report)
          : report.contains("layer") ? moe_table(report)
          : report.contains("sweep") ? sweep_text(report)
                                     : candidates_text(report));
}

}  // namespace weft::tools
