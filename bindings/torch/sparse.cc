#include "sparse.h"

#include <c10/util/hash.h>

#include <algorithm>
#include <numeric>

#include "elements.h"

namespace weft::pytorch {
namespace {

// How many entries each rank has.
std::vector<int64_t> gather_lengths(const Call& call, Group& group, int ranks, const at::Tensor& sparse) {
  struct Outline {
    int64_t entries;
    uint64_t shape;  // a hash
  };
  const Outline mine{sparse._nnz(), c10::get_hash(sparse.sizes().vec(), sparse.sparse_dim(),
                                                  static_cast<int>(sparse.scalar_type()))};
  std::vector<Outline> all(ranks);
  Call first(call.type(), call.title());
  first.add_result(sparse);
  first.note_origin();
  first.add([&](weft_comm* comm, void* stream) {
    return weft_all_gather(comm, &mine, all.data(), sizeof mine / sizeof(int64_t), WEFT_INT64, stream);
  });
  weft_request* request = nullptr;
  group.with_timeout(call.timeout(), [&] {
    first.for_each_step(
        [&](const Call::Step& step) { group.check(step(group.comm().get(), weft_async(&request))); });
  });
  group.wait(request, first);

  std::vector<int64_t> lengths;
  for (int rank = 0; rank < ranks; ++rank) {
    TORCH_CHECK_VALUE(all[rank].shape == mine.shape, "this rank's sparse tensor has the type ",
                      sparse.scalar_type(), ", the shape ", sparse.sizes(), " and ", sparse.sparse_dim(),
                      " sparse dimensions, but that of global rank ", group.global_rank(rank), " differs");
    lengths.push_back(all[rank].entries);
  }
  return lengths;
}

// Returns the place for all ranks' rows.
at::Tensor add_gather_of_rows(Call& call, const at::Tensor& rows, const std::vector<int64_t>& lengths) {
  std::vector<int64_t> shape = rows.sizes().vec();
  shape[0] = std::reduce(lengths.begin(), lengths.end());
  const at::Tensor all = call.keep(rows.new_empty(shape));
  const Span out(all);
  std::vector<size_t> counts(lengths.begin(), lengths.end());
  for (size_t& count : counts) count *= out.count / std::max<int64_t>(shape[0], 1);
  call.add([counts, out, in = Span(call.input(rows))](weft_comm* comm, void* stream) {
    return weft_all_gather_v(comm, in.data, out.data, counts.data(), nullptr, in.dtype, stream);
  });
  return all;
}

// dist.all_reduce gives a complex tensor's view_as_real, and a sparse view keeps its new entries to itself.
void pass_on_to_complex_base(const at::Tensor& view) {
  if (!view.is_view()) return;
  const at::Tensor base(view._base());
  if (!base.is_sparse() || !base.is_complex() || view.is_complex()) return;
  base.copy_(at::_sparse_coo_tensor_unsafe(view._indices(), at::view_as_complex(view._values()), base.sizes(),
                                           base.options(), /*is_coalesced=*/true));
}

}  // namespace

void add_sparse_all_reduce(Call& call, Group& group, int ranks, const at::Tensor& tensor,
                           const c10d::ReduceOp& op) {
  TORCH_CHECK_VALUE(op == c10d::ReduceOp::SUM, "sparse tensors can only be summed");
  call.use_device(tensor.device());
  call.add_result(tensor);
  // As in a dense sum, narrow floats are added in float32, and rounded once.
  const at::ScalarType type = tensor.scalar_type();
  const at::ScalarType wide = c10::isReducedFloatingType(type) ? at::kFloat : type;
  const at::Tensor mine = tensor.coalesce();
  const std::vector<int64_t> lengths = gather_lengths(call, group, ranks, mine);
  const at::Tensor values = add_gather_of_rows(call, mine._values(), lengths);
  const at::Tensor indices = add_gather_of_rows(call, mine._indices().t(), lengths);
  call.on_finish([=] {
    const at::Tensor all = at::_sparse_coo_tensor_unsafe(indices.t(), values.to(wide), tensor.sizes(),
                                                         tensor.options().dtype(wide));
    tensor.copy_(all.coalesce());
    pass_on_to_complex_base(tensor);
  });
}

}  // namespace weft::pytorch
