#pragma once

#include <csignal>

#include "tests/harness/checked_moe.h"
#include "tests/harness/job.h"

namespace weft::testing {

// Runs so many random layers. Then the ranks dispatch again and again, the last is killed at it, and the
// others name it, shrink, and run a layer more.
inline void lose_a_rank_in_mid_dispatch(const JobShape& shape, weft_memory memory, unsigned layers) {
  const int victim = shape.ranks - 1;
  const int most_tokens = shape.ranks > 16 ? 3 : 12;
  Job job(shape, [&](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, memory);
    for (unsigned seed = shape.ranks; seed < shape.ranks + layers; ++seed)
      MoeLayer(device, MoeCase::random(seed, most_tokens, 300)).run();
    const MoeLayer layer(device, {.most_tokens = most_tokens, .top_k = 8});
    layer.route(device.stream());
    rank.meet("routed");
    const Error loss = error_of([&] {
      for (Request request;; device.finish(), request.wait()) {
        layer.dispatch(memory == WEFT_MEMORY_HOST ? request.async() : device.stream());
        if (rank.index() == victim) rank.post("dispatching");
      }
    });
    EXPECT_EQ(loss.status(), WEFT_ERROR_PEER_LOST) << loss.what();
    EXPECT_EQ(loss.culprit(), victim) << loss.what();
    Communicator rest = comm.shrink();
    ASSERT_EQ(rest.size(), victim);
    const Device survivors(rest, memory);
    MoeLayer(survivors, {.most_tokens = most_tokens, .top_k = 8}).run();
  });
  job.await("dispatching", Seconds(600));
  job.signal(victim, SIGKILL);
}

}  // namespace weft::testing
