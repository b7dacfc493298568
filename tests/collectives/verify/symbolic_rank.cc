#include "tests/collectives/verify/symbolic_rank.h"

#include <fmt/format.h>

#include "collectives/fold.h"

namespace weft {
namespace {

using enum Flaw::Kind;
constexpr std::array kBufferNames{"input", "output", "scratch"};

size_t index_of(Place place) { return static_cast<size_t>(place); }

}  // namespace

SymbolicRank::SymbolicRank(const Claim& claim, int rank)
    : claim_(claim), collective_(claim.collective), rank_(rank), ranks_(claim.hosts.ranks()) {
  const bool broadcasts = collective_.kind == CollectiveKind::broadcast;
  const size_t input = collective_.has_input(rank) && !broadcasts ? collective_.input_bytes(ranks_) : 0;
  const size_t output = collective_.has_output(rank) ? collective_.output_bytes(ranks_) : 0;
  sizes_ = {input, output, claim.limits.scratch_bytes};
  bases_ = {0, input, input + output};
  if (claim.in_place && input > 0 && output > 0) {
    const size_t own_part = rank * collective_.bytes();
    bases_[0] = output > input ? own_part : 0;
    bases_[1] = input > output ? own_part : 0;
  }
  const size_t width = size_of(collective_.type);
  const size_t given = (broadcasts ? output : input) / width;
  if (given > 0) memory_.write(bases_[0], width, {Symbol::contribution(rank), 0, given});
}

size_t SymbolicRank::address_of(const Operand& operand, size_t count) const {
  const size_t buffer = index_of(operand.place);
  const size_t width = operand.bytes(1, collective_.type);
  if (operand.offset > sizes_[buffer] || count * width > sizes_[buffer] - operand.offset) {
    throw BrokenSchedule(bounds, fmt::format("{} elements at byte {} do not fit the {}'s {} bytes", count,
                                             operand.offset, kBufferNames[buffer], sizes_[buffer]));
  }
  if (operand.offset % width != 0 || (operand.wide && operand.place != Place::scratch))
    throw BrokenSchedule(malformed, fmt::format("the {} holds no such elements there", kBufferNames[buffer]));
  return bases_[buffer] + operand.offset;
}

void SymbolicRank::load(const Operand& source, size_t count, Runs& runs) const {
  if (!memory_.read(address_of(source, count), count, source.bytes(1, collective_.type), runs)) {
    throw BrokenSchedule(data, fmt::format("it reads what was never written, from byte {} of the {}",
                                           source.offset, kBufferNames[index_of(source.place)]));
  }
}

Symbol SymbolicRank::take(Symbol symbol, const Operand& source, const Step& step) const {
  if (!reduces(collective_.kind)) return symbol;
  if (source.raw != (symbol.state == Symbol::State::untouched)) {
    throw BrokenSchedule(data, source.raw ? "it takes a computed value for its own contribution"
                                          : "it uses its contribution without marking it raw");
  }
  if (symbol.state == Symbol::State::finished && (step.finishes || step.sources.size() > 1))
    throw BrokenSchedule(data, "it folds or finishes a finished result");
  if (!source.raw) return symbol;
  symbol.state = Symbol::State::partial;
  return collective_.op == ReduceOp::scaled_sum ? symbol.scaled() : symbol;
}

void SymbolicRank::fold(const Step& step, std::span<Runs> sources, Runs& result) const {
  for (Runs& runs : sources) std::ranges::reverse(runs);
  while (!sources[0].empty()) {
    Run folded = sources[0].back();
    for (const Runs& runs : sources) {
      folded.count = std::min(folded.count, runs.back().count);
      if (runs.back().origin != folded.origin) {
        throw BrokenSchedule(
            data, fmt::format("it folds element {} with element {}", folded.origin, runs.back().origin));
      }
    }
    const auto leaf = [&](int index) {
      return take(sources[index].back().symbol, step.sources[index], step);
    };
    folded.symbol = fold_tree(static_cast<int>(sources.size()), leaf,
                              [](const Symbol& left, const Symbol& right) { return left.joined(right); });
    if (step.finishes) folded.symbol = folded.symbol.finished();
    if (is_narrow_float(collective_.type) && !step.destinations[0].wide)
      folded.symbol = folded.symbol.rounded();
    result.push_back(folded);
    for (Runs& runs : sources) {
      runs.back().origin += folded.count;
      runs.back().count -= folded.count;
      if (runs.back().count == 0) runs.pop_back();
    }
  }
}

void SymbolicRank::store(const Operand& destination, size_t count, const Runs& runs) {
  if (destination.place == Place::input) throw BrokenSchedule(bounds, "it writes to the input");
  const size_t width = destination.bytes(1, collective_.type);
  size_t address = address_of(destination, count);
  for (const Run& run : runs) {
    memory_.write(address, width, run);
    address += run.count * width;
  }
}

Symbol SymbolicRank::sum_of_all() const {
  const auto leaf = [&](int rank) {
    return collective_.op == ReduceOp::scaled_sum ? Symbol::contribution(rank).scaled()
                                                  : Symbol::contribution(rank);
  };
  const Symbol sum = fold_tree(ranks_, leaf, [](const Symbol& left, const Symbol& right) {
                       return left.joined(right);
                     }).finished();
  return is_narrow_float(collective_.type) ? sum.rounded() : sum;
}

void SymbolicRank::check_sum(const Run& run, size_t index, const Symbol& expected) const {
  const size_t origin =
      index + (collective_.kind == CollectiveKind::reduce_scatter ? rank_ * collective_.count : 0);
  const auto reject = [&](Flaw::Kind kind, std::string_view why) {
    throw BrokenSchedule(kind, fmt::format("element {} of its output {}", index, why));
  };
  if (run.origin != origin) reject(data, fmt::format("comes from element {} of the inputs", run.origin));
  if (run.symbol.contributors != expected.contributors)
    reject(data, fmt::format("has {} contributions, not one from each of {} ranks", run.symbol.contributions,
                             ranks_));
  if (run.symbol.state != Symbol::State::finished) reject(data, "was never finished");
  if (claim_.exact && run.symbol.expression != expected.expression)
    reject(order, "is not the contract's tree, rounded once");
}

void SymbolicRank::check_copy(const Run& run, size_t index) const {
  const size_t count = collective_.count;
  const bool in_parts = output_has_parts(collective_.kind);
  const int from = in_parts ? static_cast<int>(index / count) : collective_.root;
  const size_t origin = index % count + (input_has_parts(collective_.kind) ? rank_ * count : 0);
  if (run.symbol != Symbol::contribution(from) || run.origin != origin || index % count + run.count > count) {
    throw BrokenSchedule(
        data, fmt::format("element {} of its output is not element {} of rank {}", index, origin, from));
  }
}

Runs SymbolicRank::checked_output() const {
  Runs runs;
  load({.place = Place::output}, sizes_[index_of(Place::output)] / size_of(collective_.type), runs);
  const Symbol expected = reduces(collective_.kind) && !runs.empty() ? sum_of_all() : Symbol{};
  size_t index = 0;
  for (const Run& run : runs) {
    reduces(collective_.kind) ? check_sum(run, index, expected) : check_copy(run, index);
    index += run.count;
  }
  return runs;
}

}  // namespace weft
