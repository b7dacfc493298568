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

  ucp_context_h open(uint64_t features, int ranks) {
    const ucp_params_t params{.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED |
                                            UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
                              .features = features,
                              .mt_workers_shared = 1,
                              .estimated_num_eps = static_cast<size_t>(ranks)};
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

void configure_tcp(Config& config) {
  config.suggest("TCP_", "CONN_NB", "y");  // a dead end must not block a rank
  // A host's own address may be a bridge's. Those that lead nowhere are found out by trying them.
  if (Ucx::get().at_least(16)) config.suggest("TCP_", "BRIDGE_ENABLE", "y");
}

void configure_rdma(Config& config, const UcxPort& port, Seconds host_timeout) {
  if (port.gid_index) config.suggest("IB_", "GID_INDEX", std::to_string(*port.gid_index));
  // Before 1.19 the check reads a field that only ConnectX fills in, and drops every packet.
  if (port.is_soft_roce && !Ucx::get().at_least(19)) config.suggest("UD_ETH_DGID_CHECK", "n");
  // UD's acknowledgements come from the peer's software, so a stopped rank would count as lost. The socket
  // beside it tells of a real end.
  config.suggest("UD_TIMEOUT", "100000m");
  // The links for GPU memory have no failover, and must outlast a flap. An adapter retries 7 times, and its
  // timer is 4.096 us times a power of two. UCX's own choice is 2^18.
  const double exponent = std::clamp(std::ceil(std::log2(host_timeout.count() / 7 / 4.096e-6)), 18.0, 31.0);
  config.suggest("RC_TIMEOUT", fmt::format("{:.0f}us", 4.096 * std::exp2(exponent)));
}

ucp_context_h open_context(const UcxPort& port, const NetworkOptions& options, bool for_gpu) {
  const SignalsBlocked blocked;  // CUDA's and UCX's threads
  Config config;
  // With only an RDMA device, UCX opens no socket whatever UCX_TLS says.
  config.force("NET_DEVICES", port.name);
  // Ranks that count as being on different hosts may share a kernel all the same.
  for (const char* kind : {"SHM_DEVICES", "SELF_DEVICES"}) config.force(kind, "");
  config.suggest("TLS", fmt::format("{}{}", port.is_rdma ? "ib" : "tcp", for_gpu ? ",cuda_copy" : ""));
  port.is_rdma ? configure_rdma(config, port, options.host_timeout) : configure_tcp(config);
  if (!for_gpu) {
    config.force("ACC_DEVICES", "");
    // UCX passes over the transports that lack a feature, and EFA's has no events.
    return config.open(port.has_events ? UCP_FEATURE_AM | UCP_FEATURE_WAKEUP : UCP_FEATURE_AM,
                       options.job_ranks);
  }
  // Only a rendezvous lets the NIC reach the GPU: an eager message is copied through the host.
  config.suggest("RNDV_THRESH", port.is_rdma ? "0" : "inf");
  if (!port.is_rdma && !Config::user_has_set("TCP_TX_SEG_SIZE") && !Config::user_has_set("TCP_RX_SEG_SIZE")) {
    for (const char* name : {"TX_SEG_SIZE", "RX_SEG_SIZE"}) config.suggest("TCP_", name, "129k");
  }
  return config.open(UCP_FEATURE_TAG, options.job_ranks);
}

ucp_context_h shared_context(const UcxPort& port, const NetworkOptions& options, bool for_gpu) {
  static std::mutex mutex;
  static auto* const contexts = new std::map<std::pair<std::string, bool>, ucp_context_h>;
  const std::scoped_lock lock(mutex);
  ucp_context_h& context = (*contexts)[{port.name, for_gpu}];
  if (context == nullptr) context = open_context(port, options, for_gpu);
  return context;
}

}  // namespace

ucp_context_h context_of(const UcxPort& port, const NetworkOptions& options) {
  return shared_context(port, options, false);
}

ucp_context_h gpu_context_of(const UcxPort& port, const NetworkOptions& options) {
  const Ucx& ucx = Ucx::get();
  if (!ucx.can_give_up_connecting())
    fail(ErrorCode::unsupported, "GPU memory takes UCX 1.14 or later, but this is {}", ucx.version());
  auto* const context = shared_context(port, options, true);
  ucp_context_attr_t attributes{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
  UcxLog().check(ucx.ucp_context_query(context, &attributes), "ask UCX for its memory types");
  if ((attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) == 0)
    fail(ErrorCode::unsupported, "UCX {} has no CUDA support, or UCX_TLS lacks cuda_copy", ucx.version());
  return context;
}

}  // namespace weft::network
