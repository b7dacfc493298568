#pragma once

#include "tools/check/report/provenance.h"
#include "tools/check/results.h"
#include "topology/check/warnings.h"

namespace weft::checking {

struct Report {
  Layout layout;
  Standards standards;
  Measurements measured;  // of the last pass that found something new, or else of the last
  Verdict verdict;        // of all passes
  std::optional<Topology> topology;
  std::vector<Warning> warnings;
  std::vector<std::string> notes;  // what could not be seen or tested
  int passes = 1;
  double seconds = 0;
  Provenance provenance;
  bool is_complete = true;  // false while it runs, and if it was interrupted
};

// What JSON has as "format" and "version". Fields may be added without a new version.
inline constexpr const char* kSavedFormat = "weft-check";
inline constexpr int kSavedVersion = 1;

std::string to_text(const Report& report);
// The end of the text: warnings, doubts and faults.
std::string verdict_text(const Report& report);
std::string to_json(const Report& report);
// A row for each path.
std::string to_csv(const Report& report);
std::string to_html(const Report& report);
// The hosts that no finding names.
std::string to_hostfile(const Report& report);

// Adds the hosts, devices and rates of what to_json() wrote. Throws ErrorCode::invalid_argument for anything
// else.
void read_saved_run(std::string_view json, Standards& standards);

// What the formats share.

// Medians over one host's paths on one rail.
struct EndSummary {
  int rail = 0;
  int host = 0;
  Standards::Rates gbit_per_s;
  double latency_us = 0;
};
std::vector<EndSummary> summarise_ends(const Report& report);

struct Table {
  std::string caption;
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows;
};
Table rail_table(const Report& report);
Table figure_table(const Report& report);
Table counter_table(const Report& report);
Table gpu_table(const Report& report);
Table version_table(const Report& report);

// "2027-01-02T09:00:03Z", and in a burn-in also until when, and in how many passes, it was seen.
std::string when(const Report& report, const Finding& finding);
// What to say if there is no finding.
std::string all_clear(const Report& report);

// "8 hosts, 16 ranks, 2 rails; all pairs, in 41 rounds and 9.3 s"
std::string headline(const Report& report);

}  // namespace weft::checking
