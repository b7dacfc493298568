#include "tools/bench/workload.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

namespace weft::bench {
namespace {

constexpr size_t kPeriod = 4099;

constexpr std::array kFactors{1.0, -1.0, 1.0, -1.0, 1.0, -1.0, 2.0, 0.5};

// So that every partial result of whole numbers fits the type, only some ranks contribute to each element.
int most_contributors(DataType type) { return size_of(type) == 1 ? 4 : size_of(type) == 2 ? 12 : 64; }
int largest_whole(DataType type) { return size_of(type) == 1 ? 1 : 7; }

double make_whole(uint64_t bits, const Collective& collective, bool contributes) {
  if (collective.op == ReduceOp::product) return contributes ? kFactors[bits % 8] : 1;
  const int largest = largest_whole(collective.type);
  return contributes ? static_cast<double>(bits % (2 * largest + 1)) - largest : 0;
}

// Plans that average in stages round more than once. A wire format rounds twice, by up to 1/254 of the most.
double tolerance_of(const Collective& collective, int ranks, Floats floats) {
  const bool averages = collective.op == ReduceOp::average;
  const bool is_packed = collective.precision.wire != Wire::plain;
  if (floats != Floats::whole || !(averages || is_packed) || !is_floating(collective.type)) return 0;
  const DataType type = collective.type;
  const double epsilon = reference::decode(type, reference::encode(type, 1) + 1) - 1;
  const double terms = std::min(ranks, most_contributors(type));
  const double largest = largest_whole(type) * (collective.op == ReduceOp::scaled_sum ? 2 : 1);
  const double on_wire = is_packed ? (ranks + terms) / 254 : 0;
  return ((size_of(type) < 4 ? 2 : terms) * epsilon * terms + on_wire) * largest / (averages ? ranks : 1);
}

double make_cancelling(uint64_t bits, ReduceOp op) {
  const double fraction = std::ldexp(static_cast<double>(bits >> 11), -52) - 1;
  if (op == ReduceOp::product) return kFactors[bits % 8] * (1 + fraction / 4);
  // Large values that meet their opposites, among small ones that they swallow.
  constexpr std::array kLarge{256.0, -256.0};
  return bits % 4 < 2 ? kLarge[bits % 2] : std::ldexp(fraction, -static_cast<int>(bits / 4 % 20));
}

reference::Bytes make_pattern(const Collective& collective, int rank, int ranks, Floats floats) {
  std::mt19937_64 random(collective.count * 8191 + rank);
  reference::Bytes pattern(kPeriod * size_of(collective.type));
  for (size_t index = 0; index < kPeriod; ++index) {
    uint64_t bits = random();
    if (is_floating(collective.type)) {
      const bool contributes = !reduces(collective.kind) ||
                               static_cast<int>((index + rank) % ranks) < most_contributors(collective.type);
      bits = reference::encode(collective.type, floats == Floats::whole
                                                    ? make_whole(bits, collective, contributes)
                                                    : make_cancelling(bits, collective.op));
    }
    reference::set_element(pattern, collective.type, index, bits);
  }
  return pattern;
}

}  // namespace

Workload::Workload(const Collective& collective, int rank, int ranks, Floats floats)
    : collective_(collective),
      rank_(rank),
      ranks_(ranks),
      tolerance_(tolerance_of(collective, ranks, floats)) {
  std::vector<double> factors;
  for (int peer = 0; peer < ranks; ++peer) {
    patterns_.push_back(make_pattern(collective, peer, ranks, floats));
    factors.push_back(factor(peer));
  }
  if (reduces(collective.kind))
    reduced_ = reference::reduce(collective.type, collective.op, patterns_, factors);
  if (!is_point_to_point(collective.kind)) return;
  sent_ = Parts::sent_by(rank, collective, ranks);
  received_ = Parts::received_by(rank, collective, ranks);
}

void Workload::fill(std::span<std::byte> input) const {
  const reference::Bytes& pattern = patterns_[rank_];
  for (size_t at = 0; at < input.size(); at += pattern.size()) {
    std::memcpy(input.data() + at, pattern.data(), std::min(pattern.size(), input.size() - at));
  }
}

size_t Workload::count_wrong(std::span<const std::byte> output) const {
  if (is_point_to_point(collective_.kind)) return count_wrong_in_parts(output);
  const size_t part = collective_.bytes();
  const size_t first = input_has_parts(collective_.kind) ? rank_ * part : 0;
  if (!collective_.has_output(rank_)) return 0;
  if (reduces(collective_.kind)) return count_wrong(output, reduced_, first);
  if (!output_has_parts(collective_.kind)) return count_wrong(output, patterns_[collective_.root], first);
  size_t wrong = 0;
  for (int peer = 0; peer < ranks_; ++peer)
    wrong += count_wrong(output.subspan(peer * part, part), patterns_[peer], first);
  return wrong;
}

size_t Workload::count_wrong_in_parts(std::span<const std::byte> output) const {
  const size_t size = size_of(collective_.type);
  size_t wrong = 0;
  for (int peer = 0; peer < ranks_; ++peer) {
    if (received_.counts[peer] == 0) continue;
    wrong += count_wrong(output.subspan(received_.offsets[peer] * size, received_.counts[peer] * size),
                         patterns_[peer], Parts::sent_by(peer, collective_, ranks_).offsets[rank_] * size);
  }
  return wrong;
}

size_t Workload::count_wrong(std::span<const std::byte> data, const reference::Bytes& pattern,
                             size_t first_byte) const {
  const DataType type = collective_.type;
  const size_t size = size_of(type);
  const auto is_right = [&](uint64_t got, uint64_t expected) {
    return got == expected || (tolerance_ > 0 && std::abs(reference::decode(type, got) -
                                                          reference::decode(type, expected)) <= tolerance_);
  };
  size_t wrong = 0;
  for (size_t phase = first_byte % pattern.size(); !data.empty(); phase = 0) {
    const size_t run = std::min(data.size(), pattern.size() - phase);
    if (std::memcmp(data.data(), &pattern[phase], run) != 0) {
      for (size_t at = 0; at < run; at += size)
        wrong += !is_right(reference::element(data, type, at / size),
                           reference::element(pattern, type, (phase + at) / size));
    }
    data = data.subspan(run);
  }
  return wrong;
}

}  // namespace weft::bench
