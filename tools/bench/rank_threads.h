// Several ranks in each process, as nccl-tests' -g has them.
#pragma once

#include <weft/weft.hpp>

#include <functional>

namespace weft::bench {

// Collective among `processes`: runs `body` on `threads` threads of each, which form one communicator.
// Thread t of process p is rank p × threads + t. Throws what the first thread to fail threw.
void run_rank_threads(Communicator& processes, int threads, const std::function<void(Communicator&)>& body);

}  // namespace weft::bench
