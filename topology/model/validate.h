#pragma once

#include "topology/model/inventory.h"

namespace weft {

// Limits on one host, far above any that is built, which keep work that is quadratic in them short.
inline constexpr int kMaxDevicesPerHost = 512;
inline constexpr int kMaxCpusPerHost = 16384;
inline constexpr int kMaxBridgeDepth = 32;
inline constexpr int kMaxLinksPerBundle = 1024;
inline constexpr int kMaxHosts = 1'000'000;

// These throw ErrorCode::invalid_argument for an index that leads nowhere, or a figure that cannot be.
void validate(const Hardware& hardware);
void validate(const Fabric& fabric, size_t hosts);

}  // namespace weft
