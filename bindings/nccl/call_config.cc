#include "bindings/nccl/call_config.h"

#include <cstring>

namespace weft::nccl_front {
namespace {

constexpr size_t kLargestConfig = 4096;

}  // namespace

std::shared_ptr<const CallConfig> CallConfig::copy_of(const CollConfig* given) {
  if (given == nullptr || given->magic != kConfigMagic || given->size > kLargestConfig) return nullptr;
  return std::make_shared<CallConfig>(*given);
}

CallConfig::CallConfig(const CollConfig& given) : whole_(given.size / sizeof given + 1) {
  CollConfig& copy = whole_.front();
  std::memcpy(whole_.data(), &given, given.size);
  if (copy.algorithms != nullptr) copy.algorithms = algorithms_.assign(copy.algorithms).c_str();
  for (ConfigExtension** link = &copy.extensions; *link != nullptr; link = &(*link)->next)
    *link = &extensions_.emplace_front(**link);
}

}  // namespace weft::nccl_front
