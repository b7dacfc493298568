// Divides many transfers among several launches.
#pragma once

#include <span>
#include <vector>

#include "runtime/call/transfer.h"

namespace weft::cuda {

// One launch of the transfer kernel takes at most `most` transfers. More are cut into batches that go by the
// distance round the ring of ranks, and by the count within each pipe; so if the two ends of each transfer
// are in one exchange of their ranks, they are in matching batches.
std::vector<std::vector<Transfer>> cut_into_batches(std::span<const Transfer> transfers, int rank, int ranks,
                                                    int most);

}  // namespace weft::cuda
