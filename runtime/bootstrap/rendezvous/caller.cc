#include <algorithm>

#include "runtime/bootstrap/rendezvous/rendezvous.h"
#include "support/error.h"

namespace weft {
namespace {

class CallerAllGather final : public AllGatherBootstrap {
 public:
  explicit CallerAllGather(const weft_options& options)
      : AllGatherBootstrap(options.rank, options.size), options_(options) {}

 private:
  // The caller's function needs equal lengths. Most entries fit the first round, behind their lengths.
  std::vector<std::string> all_gather(const std::string& entry) override {
    const std::string sized = encoded(entry);
    std::vector<std::string> all = in_slots(sized, kFirstSlotBytes);
    size_t longest = 0;
    for (const std::string& slot : all) longest = std::max(longest, sizeof(size_t) + decoded<size_t>(slot));
    if (longest > kFirstSlotBytes) all = in_slots(sized, longest);
    for (std::string& slot : all) slot = decoded<std::string>(slot);
    return all;
  }

  std::vector<std::string> in_slots(std::string mine, size_t bytes) const {
    mine.resize(bytes);
    std::string all(bytes * size(), '\0');
    if (options_.all_gather(options_.context, mine.data(), all.data(), bytes) < 0)
      fail(ErrorCode::system, "the all_gather function given to weft_init failed");
    std::vector<std::string> slots;
    slots.reserve(size());
    for (int peer = 0; peer < size(); ++peer) slots.push_back(all.substr(peer * bytes, bytes));
    return slots;
  }

  static constexpr size_t kFirstSlotBytes = 512;

  weft_options options_;
};

class CallerStore final : public Noticeboard {
 public:
  explicit CallerStore(const weft_options& options)
      : options_(options), folder_(fmt::format("weft/{}/", options.name ? options.name : "")) {}

  void post(const std::string& record, Seconds /*timeout*/) override { set("root", record); }
  std::string read(Seconds /*timeout*/) override { return get("root", sizeof(Record)); }

  void post_excuse(const Excuse& excuse) override { set("excuse", encoded(excuse)); }
  std::optional<Excuse> read_excuse() override {
    const std::string bytes = get("excuse", sizeof(Excuse));
    return bytes.empty() ? std::nullopt : std::optional(decoded<Excuse>(bytes));
  }

 private:
  void set(const char* key, const std::string& value) const {
    if (options_.store_set(options_.context, (folder_ + key).c_str(), value.data(), value.size()) < 0)
      fail(ErrorCode::system, "the store_set function given to weft_init failed");
  }

  std::string get(const char* key, size_t bytes) const {
    std::string value(bytes, '\0');
    const int found = options_.store_get(options_.context, (folder_ + key).c_str(), value.data(), bytes);
    if (found < 0) fail(ErrorCode::system, "the store_get function given to weft_init failed");
    return found ? value : "";
  }

  weft_options options_;
  std::string folder_;
};

}  // namespace

std::unique_ptr<Bootstrap> caller_bootstrap(const weft_options& options) {
  if (options.size < 1 || options.rank < 0 || options.rank >= options.size) {
    fail(ErrorCode::invalid_argument,
         "weft_options has rank = {} and size = {}; it must hold that 0 <= rank < size", options.rank,
         options.size);
  }
  if (options.size == 1 || options.all_gather) return std::make_unique<CallerAllGather>(options);
  if (!options.store_set || !options.store_get) {
    fail(ErrorCode::invalid_argument,
         "weft_options has size = {}, so it needs all_gather, or store_set and store_get", options.size);
  }
  return rendezvous(std::make_unique<CallerStore>(options), options.rank, options.size);
}

}  // namespace weft
