#include "collectives/tuning_table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "collectives/candidates.h"
#include "support/json/json_codec.h"
#include "support/text.h"

namespace weft {

template <class Visit>
static void fields(Visit& visit, JobShape::Level& tier) {
  visit.required("link", tier.link);
  visit.required("switch_level", tier.switch_level);
  visit.required("ranks", tier.ranks);
  visit.required("mbyte_per_s", tier.mbyte_per_s);
}

namespace {

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;
constexpr std::string_view kFormat = "weft-tuning";
constexpr int kVersion = 1;

// In the order of LinkKind. Stored tables hold these, so they must not change.
constexpr std::array kLinkTokens{"shared_memory",     "same_gpu",   "nvlink_mesh", "nvlink_switch", "pcie",
                                 "nvlink_multi_host", "infiniband", "roce",        "ethernet"};
static_assert(kLinkTokens.size() == static_cast<size_t>(LinkKind::ethernet) + 1);

// FNV-1a, which is the same on every machine, as std::hash need not be.
std::string fingerprint(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return fmt::format("{:#018x}", hash);
}

// The stored form. The same `fields` read it and write it.
struct StoredChoice {
  std::string collective;
  uint64_t min_bytes = 0;
  uint64_t max_bytes = 0;
  std::string algorithm;
};
struct StoredShape : JobShape {};
struct StoredSection {
  StoredShape job;
  std::vector<StoredChoice> choices;
};
struct StoredTable {
  std::string format{kFormat};
  int version = kVersion;
  std::vector<StoredSection> sections;
  std::string checksum;
};

template <class Visit>
void fields(Visit& visit, StoredChoice& choice) {
  visit.required("collective", choice.collective);
  visit.required("min_bytes", choice.min_bytes);
  visit.required("max_bytes", choice.max_bytes);
  visit.required("algorithm", choice.algorithm);
}

template <class Visit>
void fields(Visit& visit, StoredShape& job) {
  visit.required("memory", job.memory);
  visit.required("ranks", job.ranks);
  visit.required("hosts", job.hosts);
  visit.required("placement", job.placement);
  visit.required("tiers", job.tiers);
  visit.required("backends", job.backends);
  visit.required("reproducible", job.reproducible);
}

template <class Visit>
void fields(Visit& visit, StoredSection& section) {
  visit.required("job", section.job);
  visit.required("choices", section.choices);
}

template <class Visit>
void fields(Visit& visit, StoredTable& table) {
  visit.required("format", table.format);
  visit.required("version", table.version);
  visit.required("sections", table.sections);
  visit.required("checksum", table.checksum);
}

struct Writer {
  template <class T>
  static nlohmann::ordered_json encode(const T& value) {
    if constexpr (json_codec::List<T>) {
      auto list = nlohmann::ordered_json::array();
      for (const auto& item : value) list.push_back(encode(item));
      return list;
    } else if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::string>) {
      return value;
    } else {
      Writer writer;
      T copy = value;  // `fields` also serves the reader, so it takes no constant
      fields(writer, copy);
      return writer.object;
    }
  }
  template <class T>
  void required(const char* key, const T& value) {
    object[key] = encode(value);
  }

  nlohmann::ordered_json object;
};

// Of the values, so that the file's layout and line ends are free.
std::string checksum_of(const StoredTable& table) {
  return fingerprint(Writer::encode(table.sections).dump());
}

TunedChoice understand(const StoredChoice& choice) {
  if (!std::ranges::binary_search(algorithm_names(), std::string_view(choice.algorithm)))
    fail(kInvalid, "this Weft has no algorithm '{:.60}'", choice.algorithm);
  for (int index = 0; index < kCollectiveKindCount; ++index) {
    const auto kind = static_cast<CollectiveKind>(index);
    if (name_of(kind) == choice.collective)
      return {kind, choice.min_bytes, choice.max_bytes, choice.algorithm};
  }
  fail(kInvalid, "this Weft has no collective '{:.60}'", choice.collective);
}

TuningTable parse_table(std::string_view text) {
  if (text.size() > kMaxTuningTableBytes)
    fail(kInvalid, "it is longer than {}", format_bytes(kMaxTuningTableBytes));
  const json_codec::Input document = json_codec::parse(text);
  if (!document.contains("format") || document["format"] != kFormat)
    fail(kInvalid, ".format is not \"{}\"", kFormat);
  json_codec::require_version(document, kVersion);
  StoredTable stored;
  json_codec::decode(document, stored, {});
  if (stored.checksum != checksum_of(stored))
    fail(kInvalid, "its checksum does not match, so it was damaged or edited");

  TuningTable table;
  for (const StoredSection& section : stored.sections) {
    std::vector<TunedChoice>& choices =
        table.sections.emplace_back(TuningTable::Section{section.job}).choices;
    for (const StoredChoice& choice : section.choices) choices.push_back(understand(choice));
  }
  return table;
}

}  // namespace

JobShape JobShape::of(const JobModel& job) {
  std::vector<int> hosts(job.ranks());
  for (int rank = 0; rank < job.ranks(); ++rank) hosts[rank] = job.hosts.group_of(rank);
  std::vector<Level> tiers;
  tiers.reserve(job.tiers.size());
  for (const Tier& tier : job.tiers) {
    tiers.push_back({kLinkTokens[static_cast<size_t>(tier.link)], tier.switch_level, tier.ranks.max,
                     tier.rate_is_assumed ? 0 : static_cast<uint64_t>(std::llround(tier.gbyte_per_s * 1e3))});
  }
  const bool on_gpu = job.memory == MemoryKind::gpu;
  std::vector<std::string> backends{"links"};
  if (!on_gpu || job.options.peer_access) backends.emplace_back("kernels");
  if (on_gpu && job.options.nccl) backends.emplace_back("nccl");
  if (on_gpu && job.options.gpu_direct) backends.emplace_back("gpu-direct");
  return {.memory = on_gpu ? "cuda" : "host",
          .ranks = job.ranks(),
          .hosts = job.hosts.groups(),
          .placement = fingerprint(fmt::format("{}", fmt::join(hosts, ","))),
          .tiers = std::move(tiers),
          .backends = std::move(backends),
          .reproducible = job.options.reproducible};
}

std::string JobShape::hash() const {
  return fingerprint(Writer::encode(StoredShape{*this}).dump()).substr(2);
}

std::vector<TunedChoice> choices_between(CollectiveKind kind, std::span<const Winner> winners) {
  if (winners.empty()) return {};
  constexpr uint64_t kLongestElement = 8;
  uint64_t next = winners.front().bytes <= kLongestElement ? 0 : winners.front().bytes / 2 + 1;
  std::vector<TunedChoice> choices;
  const auto serve_below = [&](uint64_t end, const std::string& algorithm) {
    if (end <= next) return;
    if (choices.empty() || choices.back().algorithm != algorithm)
      choices.push_back({kind, next, 0, algorithm});
    choices.back().max_bytes = end - 1;
    next = end;
  };
  for (size_t index = 0; index < winners.size(); ++index) {
    const Winner& winner = winners[index];
    const auto bytes = static_cast<double>(winner.bytes);
    const auto last = static_cast<uint64_t>(
        index + 1 < winners.size() ? std::sqrt(bytes * static_cast<double>(winners[index + 1].bytes))
                                   : 2 * bytes);
    serve_below(winner.min_bytes, "");
    serve_below(std::min(last, winner.max_bytes) + 1, winner.algorithm);
    serve_below(last + 1, "");
  }
  return choices;
}

std::vector<TunedChoice> overlay(std::vector<TunedChoice> older, std::span<const TunedChoice> newer) {
  for (const TunedChoice& top : newer) {
    for (const TunedChoice& old : std::exchange(older, {})) {
      if (old.kind != top.kind) {
        older.push_back(old);
        continue;
      }
      if (old.min_bytes < top.min_bytes)
        older.push_back({old.kind, old.min_bytes, std::min(old.max_bytes, top.min_bytes - 1), old.algorithm});
      if (old.max_bytes > top.max_bytes)
        older.push_back({old.kind, std::max(old.min_bytes, top.max_bytes + 1), old.max_bytes, old.algorithm});
    }
    if (!top.algorithm.empty()) older.push_back(top);
  }
  std::ranges::stable_sort(older, {},
                           [](const TunedChoice& each) { return std::pair(each.kind, each.min_bytes); });
  return older;
}

std::string write_tuning_table(const TuningTable& table) {
  StoredTable stored;
  for (const TuningTable::Section& section : table.sections) {
    std::vector<StoredChoice>& choices = stored.sections.emplace_back(StoredSection{{section.job}}).choices;
    for (const auto& [kind, min_bytes, max_bytes, algorithm] : section.choices)
      choices.push_back({std::string(name_of(kind)), min_bytes, max_bytes, algorithm});
  }
  stored.checksum = checksum_of(stored);
  return Writer::encode(stored).dump(2) + "\n";
}

TuningTable read_tuning_table(std::string_view text) {
  try {
    return parse_table(text);
  } catch (const Failure& failure) {
    fail(kInvalid, "the tuning table cannot be used: {}. Have weft tune write a new file",
         printable(failure.what()));
  }
}

std::vector<TunedChoice> choices_for(const TuningTable& table, const JobShape& job) {
  auto section = std::ranges::find(table.sections, job, &TuningTable::Section::job);
  if (section != table.sections.end()) return section->choices;
  section = std::ranges::find(table.sections, job.memory, [](const auto& each) { return each.job.memory; });
  if (section == table.sections.end()) return {};
  const nlohmann::ordered_json then = Writer::encode(StoredShape{section->job});
  const nlohmann::ordered_json now = Writer::encode(StoredShape{job});
  for (const auto& field : then.items()) {
    if (field.value() == now[field.key()]) continue;
    fail(kInvalid,
         "the tuning table is stale: it was measured with {} = {:.300}, but this job has {}. Run weft tune "
         "again",
         field.key(), field.value().dump(), now[field.key()].dump());
  }
  return {};
}

}  // namespace weft
