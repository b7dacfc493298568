#if __has_include(<infiniband/verbs.h>)
#include <infiniband/verbs.h>
#endif

#include <algorithm>
#include <memory>

#include "support/shared_library.h"
#include "support/text.h"
#include "topology/discover/network.h"

namespace weft {
namespace {

#if __has_include(<infiniband/verbs.h>)

void query_device(const SharedLibrary& verbs, Nic& nic) {
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> devices(
      WEFT_REQUIRE_SYMBOL(verbs, ibv_get_device_list)(nullptr),
      WEFT_REQUIRE_SYMBOL(verbs, ibv_free_device_list));
  if (!devices) fail_errno("list the verbs devices");
  ibv_device** device = devices.get();
  while (*device != nullptr && nic.name != (*device)->name) ++device;
  if (*device == nullptr) {
    fail(ErrorCode::unsupported,
         "libibverbs does not list it; check /dev/infiniband and that its provider is installed");
  }
  const std::unique_ptr<ibv_context, decltype(&ibv_close_device)> context(
      WEFT_REQUIRE_SYMBOL(verbs, ibv_open_device)(*device), WEFT_REQUIRE_SYMBOL(verbs, ibv_close_device));
  if (!context) fail_errno("open it");

  // The exported function fills in the fields that the structure has always had.
  const auto query_port =
      reinterpret_cast<int (*)(ibv_context*, uint8_t, ibv_port_attr*)>(verbs.require("ibv_query_port"));
  for (Port& port : nic.ports) {
    ibv_port_attr attributes{.max_mtu = IBV_MTU_256, .active_mtu = IBV_MTU_256};
    if (query_port(context.get(), static_cast<uint8_t>(port.number), &attributes) == 0)
      port.mtu = 128 << attributes.active_mtu;
  }
}

void query_devices(std::vector<Nic>& nics, std::vector<std::string>& notes) {
  const SharedLibrary verbs({"libibverbs.so.1"});
  for (Nic& nic : nics) {
    try {
      if (nic.rdma == true) query_device(verbs, nic);
    } catch (const Failure& failure) {
      nic.rdma = false;
      notes.push_back(fmt::format("RDMA device {} is unusable: {}", nic.name, failure.what()));
    }
  }
}

#else

void query_devices(std::vector<Nic>& /*nics*/, std::vector<std::string>& /*notes*/) {
  fail(ErrorCode::unsupported, "Weft was built without rdma-core's headers");
}

#endif

}  // namespace

void query_verbs(std::vector<Nic>& nics, std::vector<std::string>& notes) {
  try {
    if (std::ranges::any_of(nics, [](const Nic& nic) { return nic.rdma == true; }))
      query_devices(nics, notes);
  } catch (const Failure& failure) {
    notes.push_back(
        fmt::format("the RDMA devices were not opened, so their MTUs are unknown: {}", failure.what()));
  }
}

}  // namespace weft
