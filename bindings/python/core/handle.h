#pragma once

#include <array>
#include <memory>
#include <tuple>
#include <vector>

#include "../../torch/call_label.h"
#include "array.h"
#include "wait.h"

namespace weft::python {

// An asynchronous call, with the arrays that it uses.
class Request {
 public:
  Request(std::weak_ptr<weft_comm> comm, weft_request* request, std::vector<Array> arrays,
          const CallLabel& label)
      : comm_(std::move(comm)), request_(request), arrays_(std::move(arrays)), label_(label) {}
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request();

  // For the application, which may be waiting by asking.
  bool done() const { return !is_awaited_ && weft_test(request_) != 0; }
  // The same for housekeeping, which starts no deadline.
  bool is_over() const { return !is_awaited_ && weft_test_for(request_, 0) != 0; }
  void wait();

  bool only_receives = false;

 private:
  std::weak_ptr<weft_comm> comm_;
  weft_request* request_;
  std::vector<Array> arrays_;
  CallLabel label_;
  std::optional<Error> failure_;
  bool is_awaited_ = false;
};

// A communicator, as weft.Communicator uses it. The GIL guards its members; a call holds a share of the
// weft_comm, so that another thread may close it meanwhile.
class Handle {
 public:
  using Outcome = std::shared_ptr<Request>;  // null unless the call is asynchronous
  using Counts = std::vector<size_t>;
  using Stream = std::optional<uintptr_t>;
  using Transfers = std::vector<std::pair<int, nb::object>>;
  // Its options, its rows, its places, counts and offsets, and its sizes.
  using Routing = std::tuple<std::array<int, 7>, size_t, std::array<nb::handle, 3>, nb::handle>;

  explicit Handle(weft_comm* comm);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

  // Throws once it is closed.
  std::shared_ptr<weft_comm> share() const;
  void close();
  void abort();
  void prepare(int device);

  // For the kinds but all-reduce and reduce-scatter. A None `out` means in place, or that this rank has no
  // output.
  Outcome collective(weft_collective kind, nb::handle in, nb::handle out, weft_op op,
                     std::optional<double> scale, int root, Stream stream, bool async);
  Outcome all_gather_v(nb::handle in, nb::handle out, Counts counts, Stream stream, bool async);
  Outcome all_to_all_v(nb::handle in, Counts in_counts, nb::handle out, Counts out_counts, Stream stream,
                       bool async);
  Outcome exchange(const Transfers& sends, const Transfers& receives, Stream stream, bool async);

  // The arrays are the input, the output and the feedback.
  Outcome reduce(bool scatters, const std::array<nb::handle, 3>& given, weft_op op,
                 std::optional<double> scale, int wire, Stream stream, bool async);
  // The arrays are in the order of weft_rms_norm_args.
  Outcome all_reduce_rms_norm(const std::array<nb::handle, 6>& given, float epsilon, bool adds_one,
                              Stream stream, bool async);
  std::pair<int, std::vector<Bytes>> peer_buffers(nb::handle object, nb::handle owner) const;

  void moe_route(const Routing& routing, nb::handle expert_ids, Stream stream);
  // The arrays are the tokens and the rows, and then the scales of each.
  Outcome moe_dispatch(const Routing& routing, const std::array<nb::handle, 4>& given, size_t hidden,
                       int cast, int max_blocks, Stream stream, bool async);
  // The arrays are the rows, the tokens and the weights.
  Outcome moe_combine(const Routing& routing, const std::array<nb::handle, 3>& given, size_t hidden,
                      int max_blocks, Stream stream, bool async);

 private:
  template <class Call>
  Outcome issue(std::vector<Array>& arrays, Stream stream, bool async, const Call& call);
  void prepare_for(const std::vector<Array>& arrays);
  void release_finished_requests();
  size_t total_of(Counts& counts, const Array& array) const;

  std::shared_ptr<weft_comm> comm_;
  int rank_;
  size_t size_;
  bool is_prepared_ = false;
  // So that dropping a request neither blocks nor frees its arrays.
  std::vector<std::shared_ptr<Request>> pending_;
  size_t sweep_credit_ = 0;
};

// `handle` must last until the call has been made.
inline weft_op with_scale(weft_op op, std::optional<double> scale, std::optional<ScaledSum>& handle) {
  if (scale && op != WEFT_SUM) refuse("only a sum takes a scale");
  return scale ? weft_op{handle.emplace(*scale)} : op;
}

template <class Call>
Handle::Outcome Handle::issue(std::vector<Array>& arrays, Stream stream, bool async, const Call& call) {
  for (const Array& array : arrays) array.expect_device_of(arrays.front());
  const bool on_host = arrays.empty() ? !stream : arrays.front().device() == Array::kHost;
  if (on_host && stream) refuse("a stream was given, but the arrays are in host memory");
  if (!on_host && async) refuse("a CUDA call only enqueues its work, so it takes no async_op");

  const std::shared_ptr<weft_comm> comm = share();
  weft_request* request = nullptr;
  void* const place = !on_host ? reinterpret_cast<void*>(stream.value_or(0))
                      : async  ? weft_async(&request)
                               : WEFT_HOST;
  CallLabel label;
  if (!arrays.empty()) label.add_shape(arrays.front().type_name(), arrays.front().shape());
  label.add_line();
  Wait::on(comm.get(), [&] {
    weft_set_call_label(label.c_str());
    const weft_status status = call(comm.get(), place);
    weft_set_call_label(nullptr);
    return status;
  });
  release_finished_requests();
  if (!async) return nullptr;
  return pending_.emplace_back(std::make_shared<Request>(comm, request, std::move(arrays), label));
}

}  // namespace weft::python
