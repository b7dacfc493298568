#pragma once

#include <memory>
#include <tuple>
#include <vector>

#include "array.h"

namespace weft::python {

// An asynchronous call, with the arrays that it uses.
class Request {
 public:
  Request(std::weak_ptr<weft_comm> comm, weft_request* request, std::vector<Array> arrays)
      : comm_(std::move(comm)), request_(request), arrays_(std::move(arrays)) {}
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

  explicit Handle(weft_comm* comm);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

  // Throws once it is closed.
  std::shared_ptr<weft_comm> share() const;
  void close();
  void abort();
  void prepare(int device);

  // A None `out` means in place, or that this rank has no output.
  Outcome collective(weft_collective kind, nb::handle in, nb::handle out, weft_op op,
                     std::optional<double> scale, int root, Stream stream, bool async);
  Outcome all_gather_v(nb::handle in, nb::handle out, Counts counts, Stream stream, bool async);
  Outcome all_to_all_v(nb::handle in, Counts in_counts, nb::handle out, Counts out_counts, Stream stream,
                       bool async);
  Outcome exchange(const Transfers& sends, const Transfers& receives, Stream stream, bool async);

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

}  // namespace weft::python
