#include "transport/network/ucx/ucx_context.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <mutex>

#include "support/signals_blocked.h"

namespace weft::network {
namespace {

class Config {
 public:
  Config() { log_.check(ucx_.ucp_config_read(nullptr, nullptr, &handle_), "read the UCX_* settings"); }
  Config(const Config&) = delete;
  Config& operator=(const Config&) = delete;
  ~Config() { ucx_.ucp_config_release(handle_); }

  static bool user_has_set(const std::string& name) {
    return std::getenv(("UCX_" + name).c_str()) != nullptr;
  }

  void force(const std::string& name, const std::string& value) {
    log_.check(ucx_.ucp_config_modify(handle_, name.c_str(), value.c_str()), "set UCX_" + name);
  }

  void suggest(const std::string& name, const std::string& value) {
    if (!user_has_set(name)) force(name, value);
  }

  // Before 1.17, a transport's settings are modified by their names without its prefix.
  void suggest(const std::string& prefix, const std::string& name, const std::string& value) {
    if (!user_has_set(prefix + name)) force(ucx_.at_least(17) ? prefix + name : name, value);
  }

  ucp_context_h open(uint64_t features) {
    const ucp_params_t params{.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                              .features = features,
                              .mt_workers_shared = 1};
    ucp_context_h context = nullptr;
    log_.check(ucx_.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &params, handle_, &context),
               "open it with UCX");
    return context;
  }

 private:
  const Ucx& ucx_ = Ucx::get();
  UcxLog log_;
  ucp_config_t* handle_ = nullptr;
};

void configure_tcp(Config& config, const Device& device) {
  // One send for each message: room is known from credits, so a rendezvous would only add a round trip.
  config.suggest("RNDV_THRESH", "inf");
  if (!Config::user_has_set("TCP_TX_SEG_SIZE") && !Config::user_has_set("TCP_RX_SEG_SIZE")) {
    const std::string segment = std::to_string(NetworkLinks::kMaxMessageBytes + kKiB);
    config.suggest("TCP_", "TX_SEG_SIZE", segment);
    config.suggest("TCP_", "RX_SEG_SIZE", segment);
  }
  config.suggest("TCP_", "CONN_NB", "y");
  // The kernel answers for a process that is only slow or stopped. It sends at most 127 probes, the first of
  // which may leave just before an outage.
  const double interval = std::min(std::ceil(device.patience.count() / 60), 32767.0);
  const double probes = std::min(std::ceil(device.patience.count() / interval) + 1, 127.0);
  config.suggest("TCP_", "KEEPIDLE", fmt::format("{:.0f}s", interval));
  config.suggest("TCP_", "KEEPINTVL", fmt::format("{:.0f}s", interval));
  config.suggest("TCP_", "KEEPCNT", fmt::format("{:.0f}", probes));
  // A host's own address may be a bridge's. Those that lead nowhere are found out by trying them.
  if (Ucx::get().at_least(16)) config.suggest("TCP_", "BRIDGE_ENABLE", "y");
}

void configure_rdma(Config& config, const Device& device) {
  config.suggest("KEEPALIVE_INTERVAL", "1s");
  if (!Ucx::get().at_least(16)) config.suggest("IB_", "REG_METHODS", "direct");
  // Before 1.19 the check reads a field that only ConnectX fills in, and drops every packet.
  if (device.is_soft_roce && !Ucx::get().at_least(19)) config.suggest("UD_ETH_DGID_CHECK", "n");
  // UD's acknowledgements come from the peer's software, so a stopped rank would count as lost. TCP or an
  // agent tells of a real end.
  config.suggest("UD_TIMEOUT", device.has_second_path
                                   ? "100000m"
                                   : fmt::format("{:.0f}s", std::max(device.patience.count(), 30.0)));
  // An adapter retries 7 times, and its timer is 4.096 us times a power of two. UCX's own choice is 2^18.
  const double exponent =
      std::clamp(std::ceil(std::log2(device.patience.count() / 7 / 4.096e-6)), 18.0, 31.0);
  config.suggest("RC_TIMEOUT", fmt::format("{:.0f}us", 4.096 * std::exp2(exponent)));
}

void configure(Config& config, const Device& device, const std::string& more_transports) {
  config.force("NET_DEVICES", device.name);  // one of those that the user allows
  // Ranks that count as being on different hosts may share a kernel all the same.
  for (const char* kind : {"SHM_DEVICES", "SELF_DEVICES"}) config.force(kind, "");
  // The registration cache patches mmap and malloc. We register our few buffers ourselves.
  config.suggest("RCACHE_ENABLE", "n");
  config.suggest("TLS", (device.medium == Medium::rdma ? "ib" : "tcp") + more_transports);
  if (device.medium == Medium::rdma) {
    configure_rdma(config, device);
  } else {
    configure_tcp(config, device);
  }
}

ucp_context_h open_context(const Device& device) {
  Config config;
  configure(config, device, "");
  config.force("ACC_DEVICES", "");
  return config.open(UCP_FEATURE_AM | UCP_FEATURE_WAKEUP);
}

ucp_context_h open_gpu_context(const Device& device) {
  const SignalsBlocked blocked;  // CUDA's and UCX's threads
  Config config;
  configure(config, device, ",cuda_copy");
  // Only a rendezvous lets the NIC reach the GPU: an eager message is copied through the host.
  if (device.medium == Medium::rdma) config.suggest("RNDV_THRESH", "0");
  return config.open(UCP_FEATURE_TAG);
}

}  // namespace

UcxContext& UcxContext::of(const Device& device) {
  static std::mutex mutex;
  static auto* const contexts = new std::map<std::string, UcxContext>;
  const std::scoped_lock lock(mutex);
  UcxContext& context = (*contexts)[device.name];
  if (context.handle == nullptr) context.handle = open_context(device);
  return context;
}

ucp_context_h gpu_context_of(const Device& device) {
  const Ucx& ucx = Ucx::get();
  if (!ucx.can_give_up_connecting())
    fail(ErrorCode::unsupported, "GPU memory takes UCX 1.14 or later, but this is {}", ucx.version());
  static std::mutex mutex;
  static auto* const contexts = new std::map<std::string, ucp_context_h>;
  const std::scoped_lock lock(mutex);
  ucp_context_h& context = (*contexts)[device.name];
  if (context == nullptr) context = open_gpu_context(device);

  ucp_context_attr_t attributes{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
  UcxLog().check(ucx.ucp_context_query(context, &attributes), "ask UCX for its memory types");
  if ((attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) == 0)
    fail(ErrorCode::unsupported, "UCX {} has no CUDA support, or UCX_TLS lacks cuda_copy", ucx.version());
  return context;
}

}  // namespace weft::network
