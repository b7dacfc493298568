#include "runtime/bootstrap/bootstrap.h"
#include "support/error.h"

namespace weft {
namespace {

class CallerBootstrap final : public Bootstrap {
 public:
  explicit CallerBootstrap(const weft_options& options)
      : Bootstrap(options.rank, options.size), options_(options), name_(options.name ? options.name : "") {}

  std::vector<std::string> exchange(const std::string& entry, Seconds timeout) override {
    if (size() == 1) return {entry};
    return options_.all_gather ? by_all_gather(entry) : by_store(entry, timeout);
  }

 private:
  std::vector<std::string> by_all_gather(const std::string& entry) const {
    std::string all(entry.size() * size(), '\0');
    if (options_.all_gather(options_.context, entry.data(), all.data(), entry.size()) < 0) {
      fail(ErrorCode::system, "the all_gather function given to weft_init failed");
    }
    std::vector<std::string> entries;
    entries.reserve(size());
    for (int peer = 0; peer < size(); ++peer)
      entries.push_back(all.substr(peer * entry.size(), entry.size()));
    return entries;
  }

  std::vector<std::string> by_store(const std::string& entry, Seconds timeout) {
    ++round_;
    if (options_.store_set(options_.context, key(rank()).c_str(), entry.data(), entry.size()) < 0) {
      fail(ErrorCode::system, "the store_set function given to weft_init failed");
    }
    return poll_for_entries(size(), timeout, [&](int peer) { return get(peer, entry.size()); });
  }

  std::string get(int peer, size_t bytes) const {
    std::string entry(bytes, '\0');
    const int found = options_.store_get(options_.context, key(peer).c_str(), entry.data(), bytes);
    if (found < 0) fail(ErrorCode::system, "the store_get function given to weft_init failed");
    return found ? entry : "";
  }

  std::string key(int peer) const { return fmt::format("weft/{}/{}/{}", name_, round_, peer); }

  weft_options options_;
  std::string name_;
  int round_ = 0;
};

}  // namespace

std::unique_ptr<Bootstrap> caller_bootstrap(const weft_options& options) {
  if (options.size < 1 || options.rank < 0 || options.rank >= options.size) {
    fail(ErrorCode::invalid_argument,
         "weft_options has rank = {} and size = {}; it must hold that 0 <= rank < size", options.rank,
         options.size);
  }
  if (options.size > 1 && !options.all_gather && !(options.store_set && options.store_get)) {
    fail(ErrorCode::invalid_argument,
         "weft_options has size = {}, so it needs all_gather, or store_set and store_get", options.size);
  }
  return std::make_unique<CallerBootstrap>(options);
}

}  // namespace weft
