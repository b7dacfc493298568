#pragma once

#include <span>
#include <stdexcept>

#include "tests/collectives/verify/symbols.h"
#include "tests/collectives/verify/verifier.h"

namespace weft {

// Ends a verification.
struct BrokenSchedule : std::runtime_error {
  BrokenSchedule(Flaw::Kind flaw, const std::string& message) : std::runtime_error(message), kind(flaw) {}
  Flaw::Kind kind;
};

// One rank's buffers, with symbols in place of numbers. Its methods throw BrokenSchedule.
class SymbolicRank {
 public:
  SymbolicRank(const Claim& claim, int rank);

  // Where a buffer operand lies in the rank's address space.
  size_t address_of(const Operand& operand, size_t count) const;
  void load(const Operand& source, size_t count, Runs& runs) const;
  // `sources` are used up.
  void fold(const Step& step, std::span<Runs> sources, Runs& result) const;
  void store(const Operand& destination, size_t count, const Runs& runs);

  // Checks the output against the collective's definition. Returns it.
  Runs checked_output() const;

 private:
  Symbol take(Symbol symbol, const Operand& source, const Step& step) const;
  Symbol sum_of_all() const;
  void check_sum(const Run& run, size_t index, const Symbol& expected) const;
  void check_copy(const Run& run, size_t index) const;

  const Claim& claim_;
  const Collective& collective_;
  int rank_;
  int ranks_;
  std::array<size_t, 3> bases_{};  // by Place
  std::array<size_t, 3> sizes_{};
  SymbolMemory memory_;
};

}  // namespace weft
