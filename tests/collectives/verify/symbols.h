#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace weft {

// Stands for the value of one element. Expressions are kept as 64-bit hashes, so any has the same small size.
struct Symbol {
  enum class State : uint8_t { untouched, partial, finished };

  uint64_t contributors = 0;  // the sum of a hash of each, which shows one that is missing or counted twice
  uint64_t expression = 0;    // with its order and its roundings
  int contributions = 1;
  State state = State::untouched;
  bool inexact = false;  // would change if it were rounded to a narrow type

  static Symbol contribution(int rank);
  Symbol scaled() const;
  Symbol joined(const Symbol& right) const;
  Symbol finished() const;
  Symbol rounded() const;

  bool operator==(const Symbol&) const = default;
};

// Consecutive elements that went the same way.
struct Run {
  Symbol symbol;
  size_t origin = 0;  // the first one's index in the inputs that it came from
  size_t count = 0;
};
using Runs = std::vector<Run>;

// One rank's address space.
class SymbolMemory {
 public:
  // Appends to `runs`. False if some of the range was never written, or with elements of another width.
  bool read(size_t address, size_t count, size_t width, Runs& runs) const;
  void write(size_t address, size_t width, const Run& run);

 private:
  struct Stored {
    Run run;
    size_t width;
    size_t bytes() const { return run.count * width; }
  };

  // Makes `address` a border. An element that it cuts is lost.
  void split_at(size_t address);

  std::map<size_t, Stored> stored_;
};

}  // namespace weft
