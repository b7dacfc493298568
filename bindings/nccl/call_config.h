// The settings of one call, from the nccl*Config functions of NCCL 2.32.
#pragma once

#include <forward_list>
#include <memory>
#include <string>
#include <vector>

#include "bindings/nccl/library.h"

namespace weft::nccl_front {

// A copy, since a group holds its calls after the program may have dropped the original.
class CallConfig {
 public:
  // Null if it is null, or if NCCL would refuse it as not initialised.
  static std::shared_ptr<const CallConfig> copy_of(const CollConfig* given);

  explicit CallConfig(const CollConfig& given);
  CallConfig(const CallConfig&) = delete;
  CallConfig& operator=(const CallConfig&) = delete;

  const CollConfig& get() const { return whole_.front(); }

 private:
  std::vector<CollConfig> whole_;  // later versions' fields follow the first element
  std::string algorithms_;
  std::forward_list<ConfigExtension> extensions_;
};

}  // namespace weft::nccl_front
