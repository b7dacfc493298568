#pragma once

#include <optional>
#include <string_view>

#include "topology/catalogue/catalogue.h"
#include "topology/model/topology.h"

namespace weft {

// Above a million GPUs.
inline constexpr int kMaxPresetHosts = 131'072;

struct PresetOptions {
  std::optional<int> hosts;
  // Without `hosts`: as many hosts as these ranks fill, a rank a GPU. With neither, the preset's own number.
  std::optional<int> ranks;
  Network network = Network::infiniband;
};

// Hosts of one kind on a rail-optimised fat tree without oversubscription. Names ignore case. Throws
// ErrorCode::invalid_argument, listing the presets, for an unknown name.
Topology make_preset(std::string_view name, const PresetOptions& options = {},
                     const Catalogue& catalogue = Catalogue::standard());

}  // namespace weft
