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

std::string heading(const Json& report) {
  std::string text = text_of(report["collective"]);
  if (report.contains("layer")) {
    text += fmt::format(" ({})", text_of(report["layer"]));
  } else if (report["collective"] != "barrier") {
    if (report.contains("bytes")) text += " of " + bytes_of(report["bytes"]);
    text += fmt::format(" ({}{})", text_of(report["type"]),
                        report["op"] == "none" ? "" : ", " + text_of(report["op"]));
  }
  text += fmt::format(" in {} memory, {} on {}{}\n", report["device"] == "cuda" ? "GPU" : "host",
                      count_of(report["ranks"], "rank"), count_of(report["hosts"], "host"),
                      report["reproducible"] == true ? ", reproducible" : "");
  if (report["shared_cores"] > 0)
    text += fmt::format("  The ranks share {}.\n", count_of(report["shared_cores"], "core"));
  for (const Json& tier : report["tiers"]) {
    text += fmt::format("  {:<30}{} of up to {} ranks, {:.4g} GB/s a rank", text_of(tier["name"]),
                        count_of(tier["groups"], "group"), text_of(tier["ranks"]),
                        tier["gbyte_per_s"].get<double>());
    if (tier["rate_is_assumed"] == true) text += " (assumed)";
    if (tier["nics_per_host"] > 0) text += fmt::format(", {} a host", count_of(tier["nics_per_host"], "NIC"));
    if (tier["oversubscription"] > 1)
      text += fmt::format(", {:.3g}:1 oversubscribed", tier["oversubscription"].get<double>());
    text += '\n';
  }
  return text + "\nAll times are predictions, not measurements.\n\n";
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
  if (phase["scope"] != "job")
    text += fmt::format(" {} each {}", phase["scope"] == "host" ? "in" : "along", text_of(phase["scope"]));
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
  const char* const why = report["reason"] == "forced"  ? "it is forced"
                          : report["reason"] == "tuned" ? "the tuning table names it"
                          : standby_leads               ? "it is predicted fastest of those not on standby"
                                                        : "its predicted time is the lowest";
  text += fmt::format("\nChosen: {}, because {}.\n", text_of(report["chosen"]), why);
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
  if (report.contains("layer")) return heading(report) + moe_table(report);
  return heading(report) + (report.contains("sweep") ? sweep_text(report) : candidates_text(report));
}

}  // namespace weft::tools
