#pragma once

#include <functional>

#include "topology/model/inventory.h"

namespace weft::testing {

// What the mutation tests and the fuzzers ask of any input: either `read` refuses it as bad input, and the
// result is false, or every check and writer copes with it and its JSON reads back. Anything else throws.
bool exercise(const std::function<Inventory()>& read);

}  // namespace weft::testing
