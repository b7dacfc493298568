#pragma once

#include "topology/model/topology.h"

namespace weft {

// Gives the topology a note for each thing that plans on it assume. Such notes from an earlier reading are
// dropped, since another source may have answered them.
Topology note_assumptions(Topology topology);

}  // namespace weft
