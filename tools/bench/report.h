#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <vector>

#include "collectives/collective.h"
#include "tools/bench/measure.h"
#include "tools/check/probe/versions.h"
#include "tools/check/report/provenance.h"

namespace weft::bench {

enum class Format { text, json, csv };

// The date, version and command, and this host's drivers.
struct RunRecord {
  explicit RunRecord(bool with_gpus) : drivers(checking::read_versions("/", with_gpus)) {}

  void print_comments() const;
  void add_to(nlohmann::ordered_json& report) const;

  checking::Provenance provenance = checking::Provenance::of_this_run();
  checking::Versions drivers;
};

struct RunDescription {
  std::string collective;
  int ranks = 0;
  std::string device;  // "cpu" or "cuda"
  std::string bed;
  std::string buffers;
  bool in_place = false;
  bool sweeps = false;  // a size may have a row for each algorithm
  std::string rival;    // "NCCL 2.28.9", if it is timed too
  bool checks_results = true;
  RunRecord record{device == "cuda"};

  // "all-reduce on 4 ranks: host memory, ordinary buffers, out of place"
  std::string headline() const;
};

struct Row {
  Collective collective;
  Measurement measurement;
  std::string algorithm;
  std::optional<double> predicted_us;  // for the calls that the cost model covers
  bool is_planned = true;              // the planner's own choice
  std::optional<Measurement> rival;
};

// In GB/s, as nccl-tests reckons it: the rate of each link.
double bus_bandwidth(const Collective& collective, int ranks, double time_us);

// Prints a run on standard output: text and CSV row by row, JSON at the end.
class Report {
 public:
  Report(Format format, RunDescription run);

  void add(const Row& row);
  void finish() const;

  const RunDescription& run() const { return run_; }
  const std::vector<Row>& rows() const { return rows_; }

 private:
  Format format_;
  RunDescription run_;
  std::vector<Row> rows_;
};

}  // namespace weft::bench
