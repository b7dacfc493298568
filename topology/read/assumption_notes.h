#pragma once

#include <string>

#include "topology/model/topology.h"

namespace weft {

bool is_assumption_note(const std::string& note);

// Gives the topology a note for each thing that plans on it assume. Such notes from an earlier reading are
// dropped, since another source may have answered them.
Topology note_assumptions(Topology topology);

}  // namespace weft
