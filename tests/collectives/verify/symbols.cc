#include "tests/collectives/verify/symbols.h"

#include <algorithm>

#include "support/units.h"

namespace weft {
namespace {

enum Operation : uint64_t { kContribute = 1, kScale, kJoin, kFinish, kRound };

uint64_t hash(uint64_t first, uint64_t second) {
  uint64_t bits = first * 0x9e3779b97f4a7c15 + second;
  for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9;
  return bits;
}

}  // namespace

Symbol Symbol::contribution(int rank) { return {hash(kContribute, rank), hash(kContribute, rank)}; }

Symbol Symbol::scaled() const {
  return {contributors, hash(kScale, expression), contributions, State::partial, true};
}

Symbol Symbol::joined(const Symbol& right) const {
  return {contributors + right.contributors, hash(hash(kJoin, expression), right.expression),
          contributions + right.contributions, State::partial, true};
}

Symbol Symbol::finished() const {
  return {contributors, hash(kFinish, expression), contributions, State::finished, true};
}

Symbol Symbol::rounded() const {
  return {contributors, inexact ? hash(kRound, expression) : expression, contributions, state};
}

bool SymbolMemory::read(size_t address, size_t count, size_t width, Runs& runs) const {
  auto entry = stored_.upper_bound(address);
  if (entry != stored_.begin()) --entry;
  for (; count > 0; ++entry) {
    if (entry == stored_.end() || entry->first > address) return false;
    const auto& [start, stored] = *entry;
    const size_t skipped = (address - start) / width;
    if (stored.width != width || (address - start) % width != 0 || skipped >= stored.run.count) return false;
    const size_t taken = std::min(count, stored.run.count - skipped);
    runs.push_back({stored.run.symbol, stored.run.origin + skipped, taken});
    address += taken * width;
    count -= taken;
  }
  return true;
}

void SymbolMemory::write(size_t address, size_t width, const Run& run) {
  const size_t end = address + run.count * width;
  split_at(address);
  split_at(end);
  const auto next = stored_.erase(stored_.lower_bound(address), stored_.lower_bound(end));
  if (next != stored_.begin()) {
    auto& [start, before] = *std::prev(next);
    const bool continues = start + before.bytes() == address && before.width == width &&
                           before.run.symbol == run.symbol &&
                           before.run.origin + before.run.count == run.origin;
    if (continues) {
      before.run.count += run.count;
      return;
    }
  }
  stored_.emplace_hint(next, address, Stored{run, width});
}

void SymbolMemory::split_at(size_t address) {
  const auto next = stored_.lower_bound(address);
  if (next == stored_.begin()) return;
  const auto entry = std::prev(next);
  auto& [start, head] = *entry;
  if (start + head.bytes() <= address) return;

  const size_t skipped = divide_up(address - start, head.width);
  if (skipped < head.run.count) {
    const Run tail{head.run.symbol, head.run.origin + skipped, head.run.count - skipped};
    stored_.emplace_hint(next, start + skipped * head.width, Stored{tail, head.width});
  }
  head.run.count = (address - start) / head.width;
  if (head.run.count == 0) stored_.erase(entry);
}

}  // namespace weft
