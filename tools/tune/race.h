// The candidates' times for one call, and which of them those times support.
#pragma once

#include <span>

#include "collectives/tuning_table.h"

namespace weft::tools {

struct Race {
  struct Entry {
    std::string name;
    double predicted_us = 0;
    std::vector<double> round_us;  // of rounds in which the candidates took turns

    // The median of the rounds, and their interquartile range. A stray round moves neither.
    double time_us() const;
    double spread_us() const;
  };

  CollectiveKind kind;
  uint64_t bytes;
  std::vector<Entry> entries;  // the planner's own choice first
  // The sizes around `bytes` at which the planner makes that same choice.
  uint64_t planned_min_bytes = 0;
  uint64_t planned_max_bytes = UINT64_MAX;

  const Entry& planned() const { return entries.front(); }
  const Entry& fastest() const;

  double gain_us(const Entry& entry) const { return planned().time_us() - entry.time_us(); }
  // What that gain must exceed: the two spreads together, and at least 3% of the planner's choice.
  double noise_us(const Entry& entry) const;

  // The fastest of those whose gain exceeds the noise, or else the planner's choice.
  const Entry& winner() const;
  // Those that looked faster than the winner, fastest first.
  std::vector<const Entry*> refused() const;
};

// For overlay(). Each kind's races follow each other, by rising size.
std::vector<TunedChoice> choices_of(std::span<const Race> races);

}  // namespace weft::tools
