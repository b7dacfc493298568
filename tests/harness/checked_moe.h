// One expert layer's routing, dispatch and combine, checked bit for bit against a dense reference.
#pragma once

#include <weft/moe.h>

#include <string>

#include "tests/harness/device.h"

namespace weft::testing {

// Every rank makes the same, and from it all ranks' data.
struct MoeCase {
  enum class Ids { random, one_expert, none };
  enum class Room { exact, capacity, expert_capacity };

  // Of any shape and options, with up to that many tokens on a rank.
  static MoeCase random(unsigned seed, int most_tokens, size_t most_hidden);
  std::string describe() const;

  unsigned seed = 1;
  int most_tokens = 8;
  bool has_equal_tokens = true;
  size_t hidden = 256;
  weft_dtype dtype = WEFT_BFLOAT16;  // of an 8-bit float, the experts return bfloat16
  int cast = 0;
  int top_k = 2;
  int local_experts = 2;
  Ids ids = Ids::random;  // the random ones include -1 and repeats
  weft_dtype id_type = WEFT_INT64;
  int layout = WEFT_MOE_BY_EXPERT;
  int alignment = 0;
  Room room = Room::exact;
  size_t extra_bytes = 0;
  bool shares_rows = false;  // the rows and the experts' outputs lie in memory from weft_alloc
  bool is_misaligned = false;
  int max_blocks = 0;  // on the odd ranks
};

class MoeLayer {
 public:
  // Collective.
  MoeLayer(const Device& device, const MoeCase& shape);
  MoeLayer(const MoeLayer&) = delete;
  MoeLayer& operator=(const MoeLayer&) = delete;
  ~MoeLayer();

  // Fills the inputs afresh, and spoils the outputs. With a capacity, the ids may be those of another seed.
  void load(unsigned seed);
  void set_id(int token, int k, int64_t id) const;

  // These only make their calls.
  void route(void* stream) const;
  void dispatch(void* stream) const;
  void combine(void* stream) const;
  // Once the first two, or the third, have ended.
  void check_rows() const;
  void check_sums() const;
  // All of the above.
  void run() const;

  // The rows that `source` sends to `destination`, and the different tokens among them.
  std::pair<size_t, size_t> traffic(int source, int destination) const;
  std::vector<std::byte> sums() const;

  weft_moe_routing routing{.struct_size = sizeof routing};
  weft_moe_dispatch_args dispatch_args{.struct_size = sizeof dispatch_args};
  weft_moe_combine_args combine_args{.struct_size = sizeof combine_args};

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft::testing
