#include "tests/harness/checked_moe.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <map>
#include <random>
#include <set>

#include "collectives/fold.h"
#include "support/units.h"

namespace weft::testing {
namespace {

using Bytes = std::vector<std::byte>;

constexpr std::byte kUntouched{0x5a};
constexpr size_t kGroup = 128;

enum class Salt : uint64_t { tokens, id, value, output, weight, extra, scale };

uint64_t hash(unsigned seed, Salt salt, uint64_t a, uint64_t b = 0, uint64_t c = 0) {
  uint64_t word = seed;
  for (const uint64_t part : {static_cast<uint64_t>(salt), a, b, c}) {
    word = (word + part + 1) * 0x9e3779b97f4a7c15;
    word ^= word >> 29;
  }
  return word;
}

// Of magnitudes so unlike that the order of a sum shows.
float number(uint64_t bits) {
  return std::ldexp(static_cast<float>(static_cast<int>(bits % 4001) - 2000) / 1777,
                    static_cast<int>(bits >> 32 & 7) * 2 - 9);
}

void put(Bytes& bytes, auto value) {
  const auto* const first = reinterpret_cast<const std::byte*>(&value);
  bytes.insert(bytes.end(), first, first + sizeof value);
}

// Appends the value in that type, and returns what it has become.
float put_as(Bytes& bytes, weft_dtype type, float value) {
  return visit_type(static_cast<DataType>(type), [&]<class T>(std::type_identity<T>) {
    const T rounded = narrow<T>(static_cast<Accumulator<T>>(value));
    put(bytes, rounded);
    return static_cast<float>(widen(rounded));
  });
}

}  // namespace

struct Token {
  int source;
  int index;
  auto operator<=>(const Token&) const = default;
};

// What a row must hold.
struct Cargo {
  Bytes values;
  Bytes scales;
  Bytes extra;
};

struct MoeLayer::State {
  struct Destination {
    std::map<int, std::set<Token>> bins;  // by local expert; -1 for any
    std::vector<int32_t> offsets;
    std::map<std::pair<int, Token>, int> rows;
  };

  int tokens_of(int source) const {
    if (shape.has_equal_tokens) return shape.most_tokens;
    const uint64_t bits = hash(shape.seed, Salt::tokens, source);
    return bits % 4 == 0 ? 0 : static_cast<int>(bits / 4 % (shape.most_tokens + 1));
  }

  int64_t id_of(Token token, int k) const {
    const int experts = shape.local_experts * ranks;
    if (shape.ids == MoeCase::Ids::none) return -1;
    if (shape.ids == MoeCase::Ids::one_expert) return k == 0 ? seed % experts : -1L;
    const uint64_t bits = hash(seed, Salt::id, token.source, token.index, k);
    return bits % 10 == 0 ? -1 : static_cast<int64_t>(bits / 10 % experts);
  }

  bool is_by_rank() const { return shape.layout == WEFT_MOE_BY_RANK; }
  bool has_scales() const { return shape.cast != 0 || shape.dtype == WEFT_FLOAT8_E4M3; }
  weft_dtype sum_type() const { return shape.dtype == WEFT_FLOAT8_E4M3 ? WEFT_BFLOAT16 : shape.dtype; }

  void lay_out(size_t expert_capacity) {
    destinations.assign(ranks, {});
    for (int source = 0; source < ranks; ++source) {
      for (int entry = 0; entry < tokens_of(source) * shape.top_k; ++entry) {
        const Token token{source, entry / shape.top_k};
        const auto id = static_cast<int>(id_of(token, entry % shape.top_k));
        if (id < 0) continue;
        for (const int bin : {id % shape.local_experts, -1})
          destinations[id / shape.local_experts].bins[bin].insert(token);
      }
    }
    for (Destination& to : destinations) {
      int row = 0;
      for (int expert = 0; expert < shape.local_experts; ++expert) {
        to.offsets.push_back(row);
        if (is_by_rank()) continue;
        for (const Token token : to.bins[expert]) to.rows[{expert, token}] = row++;
        row = static_cast<int>(expert_capacity > 0 ? (expert + 1) * expert_capacity
                                                   : round_up(row, std::max(shape.alignment, 1)));
      }
      if (is_by_rank()) {
        for (const Token token : to.bins[-1]) to.rows[{-1, token}] = row++;
      }
      to.offsets.push_back(row);
    }
  }

  // In the order of its sum.
  std::vector<int64_t> places_of(Token token) const {
    std::vector<int64_t> places;
    for (int k = 0; k < shape.top_k; ++k) {
      const int64_t id = id_of(token, k);
      const int64_t to = id / shape.local_experts;
      const int bin = is_by_rank() ? -1 : static_cast<int>(id % shape.local_experts);
      places.push_back(id < 0 ? -1 : to << 32 | destinations[to].rows.at({bin, token}));
    }
    if (!is_by_rank()) return places;
    std::set<int64_t> ordered(places.begin(), places.end());
    ordered.erase(-1);
    places.assign(ordered.begin(), ordered.end());
    places.resize(shape.top_k, -1);
    return places;
  }

  Cargo cargo_of(Token token, bool as_it_arrives) const {
    Cargo cargo;
    std::vector<float> values;
    for (size_t at = 0; at < shape.hidden; ++at) {
      const float value = number(hash(seed, Salt::value, token.source, token.index, at));
      const bool is_silent = (token.index + at / kGroup) % 7 == 3;
      values.push_back(put_as(cargo.values, shape.dtype, is_silent ? 0 : value));
    }
    for (size_t at = 0; at < shape.extra_bytes; ++at)
      cargo.extra.push_back(static_cast<std::byte>(hash(seed, Salt::extra, token.source, token.index, at)));
    if (shape.cast != 0 && as_it_arrives) cargo.values.clear();
    for (size_t first = 0; has_scales() && first < shape.hidden; first += kGroup) {
      if (shape.cast == 0)
        put(cargo.scales, number(hash(seed, Salt::scale, token.source, token.index, first)));
      if (shape.cast == 0 || !as_it_arrives) continue;
      const std::span group = std::span(values).subspan(first, std::min(kGroup, shape.hidden - first));
      float largest = 1e-4F;
      for (const float value : group) largest = std::max(largest, std::abs(value));
      float scale = largest / 448;
      float factor = 448 / largest;
      if (shape.cast == WEFT_MOE_FP8_POWER_OF_TWO)
        factor = 1 / (scale = static_cast<float>(std::exp2(std::ceil(std::log2(double{scale})))));
      put(cargo.scales, scale);
      for (const float value : group) put_as(cargo.values, WEFT_FLOAT8_E4M3, value * factor);
    }
    return cargo;
  }

  std::vector<float> put_output(Bytes& bytes, int64_t place) const {
    std::vector<float> values;
    values.reserve(shape.hidden);
    for (size_t at = 0; at < shape.hidden; ++at)
      values.push_back(put_as(bytes, sum_type(), number(hash(seed, Salt::output, place, at))));
    return values;
  }
  float weight_of(int token, int k) const { return number(hash(seed, Salt::weight, rank, token, k)); }

  template <class T = std::byte>
  T* allocate(size_t count, size_t element_bytes = sizeof(T)) {
    const size_t skipped = shape.is_misaligned ? element_bytes : 0;
    return reinterpret_cast<T*>(
        memory.emplace_back(device.allocate(count * element_bytes + skipped + 1)).get() + skipped);
  }
  // For a rank's rows, at an offset of its own in shared memory.
  template <class T = std::byte>
  T* allocate_rows(size_t count, size_t element_bytes = sizeof(T)) {
    if (!shape.shares_rows) return allocate<T>(count, element_bytes);
    const size_t skipped = rank * (shape.is_misaligned ? element_bytes : 16);
    return reinterpret_cast<T*>(
        shared.emplace_back(device.comm().get(), count * element_bytes + skipped + 1, device.memory())
            .data() +
        skipped);
  }
  void fill(const void* buffer, const Bytes& bytes) const {
    if (!bytes.empty()) device.copy(const_cast<void*>(buffer), bytes.data(), bytes.size());
  }

  const Device& device;
  MoeCase shape;
  int rank = device.comm().rank();
  int ranks = device.comm().size();
  unsigned seed = shape.seed;
  std::vector<Destination> destinations;
  size_t rows = 0;
  Cargo blank;  // a row of the right lengths
  std::vector<std::shared_ptr<std::byte>> memory;
  std::vector<Buffer<std::byte>> shared;
  std::byte* ids = nullptr;
  std::vector<int64_t> sizes;
  weft_moe_extra extra{};
};

MoeCase MoeCase::random(unsigned seed, int most_tokens, size_t most_hidden) {
  std::mt19937 random(seed);
  const auto one_of = [&]<class T>(std::initializer_list<T> values) {
    return values.begin()[random() % values.size()];
  };
  MoeCase shape{
      .seed = seed,
      .most_tokens = 1 + static_cast<int>(random() % most_tokens),
      .has_equal_tokens = random() % 4 == 0,
      .hidden = round_up(1 + random() % most_hidden, one_of({1, 2, 8, 128})),
      .dtype = one_of({WEFT_BFLOAT16, WEFT_BFLOAT16, WEFT_FLOAT16, WEFT_FLOAT32, WEFT_FLOAT8_E4M3}),
      .top_k = one_of({1, 2, 3, 4, 8, 9, 35}),
      .local_experts = one_of({1, 2, 3, 8, 40}),
      .ids = one_of({Ids::random, Ids::random, Ids::random, Ids::random, Ids::random, Ids::one_expert}),
      .id_type = one_of({WEFT_INT32, WEFT_INT64}),
      .layout = one_of({WEFT_MOE_BY_EXPERT, WEFT_MOE_BY_RANK}),
      .room = one_of({Room::exact, Room::capacity}),
      .extra_bytes = one_of({0UL, 0UL, 3UL, 32UL}),
      .shares_rows = random() % 2 == 0,
      .is_misaligned = random() % 4 == 0,
      .max_blocks = one_of({0, 0, 1})};
  if (shape.dtype != WEFT_FLOAT8_E4M3) shape.cast = one_of({0, 0, WEFT_MOE_FP8, WEFT_MOE_FP8_POWER_OF_TWO});
  if (shape.layout == WEFT_MOE_BY_RANK) return shape;
  shape.alignment = one_of({0, 0, 1, 3, 8});
  if (shape.alignment == 0 && shape.local_experts <= 3 && random() % 2 == 0)
    shape.room = Room::expert_capacity;
  return shape;
}

std::string MoeCase::describe() const {
  return fmt::format(
      "seed {}: {} tokens of {} x type {}, cast {}, top-{} of {} a rank, layout {}, room {}{}{}", seed,
      most_tokens, hidden, int{dtype}, cast, top_k, local_experts, layout, static_cast<int>(room),
      shares_rows ? ", shared" : "", is_misaligned ? ", misaligned" : "");
}

MoeLayer::MoeLayer(const Device& device, const MoeCase& shape) : state_(new State{device, shape}) {
  State& state = *state_;
  const size_t tokens = routing.tokens = state.tokens_of(state.rank);
  const size_t all_tokens = size_t{1} * shape.most_tokens * state.ranks;
  routing.top_k = shape.top_k;
  routing.experts = shape.local_experts * state.ranks;
  routing.layout = shape.layout;
  routing.alignment = shape.alignment;
  if (shape.room == MoeCase::Room::expert_capacity) routing.expert_capacity = all_tokens;
  state.lay_out(routing.expert_capacity);
  state.rows = state.destinations[state.rank].offsets.back();
  if (shape.room == MoeCase::Room::capacity) {
    for (const State::Destination& to : state.destinations)
      state.rows = routing.capacity =
          std::max<size_t>(routing.capacity, to.offsets.back() + shape.most_tokens);
  }
  if (!shape.has_equal_tokens) routing.max_tokens = shape.most_tokens;
  state.sizes.resize(WEFT_MOE_SIZES(state.ranks));
  if (shape.room == MoeCase::Room::exact) routing.sizes = state.sizes.data();
  routing.places = state.allocate<int64_t>(tokens * shape.top_k);
  routing.counts = state.allocate<int32_t>(shape.local_experts);
  routing.offsets = state.allocate<int32_t>(shape.local_experts + 1);
  routing.source_counts = state.allocate<int32_t>(size_t{1} * state.ranks * (shape.local_experts + 1));
  state.ids = state.allocate(tokens * shape.top_k, size_of(static_cast<DataType>(shape.id_type)));

  state.blank = state.cargo_of({}, true);
  const size_t scales = state.blank.scales.size() / sizeof(float);
  dispatch_args.tokens = state.allocate(tokens * shape.hidden, size_of(static_cast<DataType>(shape.dtype)));
  dispatch_args.rows =
      state.allocate_rows(state.rows * shape.hidden, state.blank.values.size() / shape.hidden);
  combine_args.hidden = dispatch_args.hidden = shape.hidden;
  dispatch_args.dtype = shape.dtype;
  dispatch_args.cast = shape.cast;
  if (scales > 0 && shape.cast == 0) dispatch_args.token_scales = state.allocate<float>(tokens * scales);
  if (scales > 0) dispatch_args.row_scales = state.allocate_rows<float>(state.rows * scales);
  state.extra = {state.allocate(tokens * shape.extra_bytes),
                 state.allocate_rows(state.rows * shape.extra_bytes), shape.extra_bytes};
  dispatch_args.extras = &state.extra;
  dispatch_args.extra_count = shape.extra_bytes > 0;
  routing.max_blocks = combine_args.max_blocks = dispatch_args.max_blocks = state.rank % 2 * shape.max_blocks;

  const size_t element_bytes = size_of(static_cast<DataType>(combine_args.dtype = state.sum_type()));
  combine_args.rows = state.allocate_rows(state.rows * shape.hidden, element_bytes);
  combine_args.tokens = state.allocate(tokens * shape.hidden, element_bytes);
  if (!state.is_by_rank()) combine_args.weights = state.allocate<float>(tokens * shape.top_k);
  load(shape.seed);
}

MoeLayer::~MoeLayer() = default;

void MoeLayer::load(unsigned seed) {
  State& state = *state_;
  state.seed = seed;
  state.lay_out(routing.expert_capacity);
  Cargo inputs;
  Bytes ids;
  Bytes weights;
  for (int token = 0; token < static_cast<int>(routing.tokens); ++token) {
    const Cargo cargo = state.cargo_of({state.rank, token}, false);
    for (const auto part : {&Cargo::values, &Cargo::scales, &Cargo::extra})
      (inputs.*part).insert((inputs.*part).end(), (cargo.*part).begin(), (cargo.*part).end());
    for (int k = 0; k < routing.top_k; ++k) {
      const int64_t id = state.id_of({state.rank, token}, k);
      state.shape.id_type == WEFT_INT64 ? put(ids, id) : put(ids, static_cast<int32_t>(id));
      if (!state.is_by_rank()) put(weights, id < 0 ? NAN : state.weight_of(token, k));
    }
  }
  Bytes outputs;
  for (int64_t row = 0; row < static_cast<int64_t>(state.rows); ++row)
    state.put_output(outputs, int64_t{state.rank} << 32 | row);
  state.fill(state.ids, ids);
  state.fill(dispatch_args.tokens, inputs.values);
  state.fill(dispatch_args.token_scales, inputs.scales);
  state.fill(state.extra.tokens, inputs.extra);
  state.fill(combine_args.weights, weights);
  state.fill(combine_args.rows, outputs);
  state.fill(dispatch_args.rows, Bytes(state.rows * state.blank.values.size(), kUntouched));
  state.fill(dispatch_args.row_scales, Bytes(state.rows * state.blank.scales.size(), kUntouched));
  state.fill(state.extra.rows, Bytes(state.rows * state.extra.bytes, kUntouched));
  state.fill(combine_args.tokens, Bytes(sums().size(), kUntouched));
}

void MoeLayer::set_id(int token, int k, int64_t id) const {
  const size_t bytes = size_of(static_cast<DataType>(state_->shape.id_type));
  state_->device.copy(state_->ids + (token * routing.top_k + k) * bytes, &id, bytes);
}

void MoeLayer::route(void* stream) const {
  check(weft_moe_route(state_->device.comm().get(), &routing, state_->ids, state_->shape.id_type, stream));
}
void MoeLayer::dispatch(void* stream) const {
  check(weft_moe_dispatch(state_->device.comm().get(), &routing, &dispatch_args, stream));
}
void MoeLayer::combine(void* stream) const {
  check(weft_moe_combine(state_->device.comm().get(), &routing, &combine_args, stream));
}

void MoeLayer::check_rows() const {
  const State& state = *state_;
  State::Destination mine = state.destinations[state.rank];
  const int experts = state.shape.local_experts;
  std::vector<int32_t> counts(experts);
  std::vector<int32_t> by_source(size_t{1} * state.ranks * (experts + 1));
  for (const auto& [bin, tokens] : mine.bins) {
    if (bin >= 0) counts[bin] = static_cast<int32_t>(tokens.size());
    for (const Token token : tokens) ++by_source[token.source * (experts + 1) + (bin < 0 ? experts : bin)];
  }
  EXPECT_EQ(state.device.download(routing.counts, counts.size()), counts);
  EXPECT_EQ(state.device.download(routing.offsets, mine.offsets.size()), mine.offsets);
  EXPECT_EQ(state.device.download(routing.source_counts, by_source.size()), by_source);
  if (routing.sizes != nullptr) {
    EXPECT_EQ(routing.sizes[0], mine.offsets.back());
  }
  std::vector<int64_t> places;
  for (int token = 0; token < static_cast<int>(routing.tokens); ++token)
    std::ranges::copy(state.places_of({state.rank, token}), std::back_inserter(places));
  EXPECT_EQ(state.device.download(routing.places, places.size()), places);

  std::map<Token, Cargo> cargoes;
  for (const Token token : mine.bins[-1]) cargoes[token] = state.cargo_of(token, true);
  const auto compare = [&](const char* what, const void* rows, Bytes Cargo::* part) {
    const size_t pitch = (state.blank.*part).size();
    Bytes expected(state.rows * pitch, kUntouched);
    if (routing.alignment > 1) std::fill_n(expected.begin(), mine.offsets.back() * pitch, std::byte{});
    for (const auto& [key, row] : mine.rows)
      std::ranges::copy(cargoes[key.second].*part, expected.data() + row * pitch);
    const Bytes got = state.device.download(static_cast<const std::byte*>(rows), expected.size());
    const size_t at = std::ranges::mismatch(got, expected).in1 - got.begin();
    EXPECT_EQ(at, got.size()) << "the " << what << " differ in row " << at / pitch << ", byte " << at % pitch;
  };
  compare("values", dispatch_args.rows, &Cargo::values);
  compare("scales", dispatch_args.row_scales, &Cargo::scales);
  compare("extras", state.extra.rows, &Cargo::extra);
}

std::vector<std::byte> MoeLayer::sums() const {
  return state_->device.download(
      static_cast<const std::byte*>(combine_args.tokens),
      routing.tokens * combine_args.hidden * size_of(static_cast<DataType>(combine_args.dtype)));
}

void MoeLayer::check_sums() const {
  const State& state = *state_;
  Bytes expected;
  for (int token = 0; token < static_cast<int>(routing.tokens); ++token) {
    std::vector<float> sum(state.shape.hidden);
    const std::vector<int64_t> places = state.places_of({state.rank, token});
    for (int k = 0; k < routing.top_k; ++k) {
      if (places[k] < 0) continue;
      Bytes unused;
      const std::vector<float> row = state.put_output(unused, places[k]);
      const float weight = state.is_by_rank() ? 1 : state.weight_of(token, k);
      for (size_t at = 0; at < sum.size(); ++at) sum[at] += row[at] * weight;
    }
    for (const float value : sum) put_as(expected, state.sum_type(), value);
  }
  const Bytes got = sums();
  EXPECT_EQ(std::ranges::mismatch(got, expected).in1 - got.begin(), std::ssize(got))
      << "the sums differ at that byte";
}

void MoeLayer::run() const {
  SCOPED_TRACE(state_->shape.describe());
  void* const stream = state_->device.stream();
  route(stream);
  dispatch(stream);
  combine(stream);
  state_->device.finish();
  check_rows();
  check_sums();
}

std::pair<size_t, size_t> MoeLayer::traffic(int source, int destination) const {
  size_t rows = 0;
  std::set<int> tokens;
  for (int token = 0; token < state_->tokens_of(source); ++token) {
    for (const int64_t place : state_->places_of({source, token})) {
      if (place >> 32 != destination) continue;
      ++rows;
      tokens.insert(token);
    }
  }
  return {rows, tokens.size()};
}

}  // namespace weft::testing
