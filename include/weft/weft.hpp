// The C++20 face of weft.h: ownership, spans and exceptions.
#ifndef WEFT_WEFT_HPP
#define WEFT_WEFT_HPP

#include <weft/weft.h>

#include <concepts>
#include <cstdint>
#include <memory>
#include <numeric>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace weft {

class Error : public std::runtime_error {
 public:
  Error(weft_status status, const std::string& message, int culprit = -1)
      : std::runtime_error(message), status_(status), culprit_(culprit) {}

  weft_status status() const noexcept { return status_; }
  // The rank at fault, or -1.
  int culprit() const noexcept { return culprit_; }

 private:
  weft_status status_;
  int culprit_;
};

inline void check(weft_status status) {
  if (status != WEFT_OK) throw Error(status, weft_last_error(), weft_last_culprit());
}

// Specialise it for other element types: `template <> struct weft::DtypeOf<__half> : Dtype<WEFT_FLOAT16> {};`
template <class T>
struct DtypeOf;
template <weft_dtype Value>
using Dtype = std::integral_constant<weft_dtype, Value>;
template <>
struct DtypeOf<float> : Dtype<WEFT_FLOAT32> {};
template <>
struct DtypeOf<double> : Dtype<WEFT_FLOAT64> {};
template <>
struct DtypeOf<std::byte> : Dtype<WEFT_UINT8> {};
template <std::integral T>
  requires(sizeof(T) == 1 && !std::same_as<T, bool>)
struct DtypeOf<T> : Dtype<std::is_signed_v<T> ? WEFT_INT8 : WEFT_UINT8> {};
template <std::integral T>
  requires(sizeof(T) == 4)
struct DtypeOf<T> : Dtype<std::is_signed_v<T> ? WEFT_INT32 : WEFT_UINT32> {};
template <std::integral T>
  requires(sizeof(T) == 8)
struct DtypeOf<T> : Dtype<std::is_signed_v<T> ? WEFT_INT64 : WEFT_UINT64> {};

// A span, vector, array or Buffer of a type that Weft knows.
template <class R>
concept Elements = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
                   requires { DtypeOf<std::ranges::range_value_t<R>>::value; };

template <class R>
using ConstSpanOf = std::span<const std::ranges::range_value_t<R>>;

// One for each rank.
using Counts = std::span<const std::size_t>;

// Memory from weft_alloc.
template <class T>
class Buffer {
 public:
  Buffer(weft_comm* comm, std::size_t count, weft_memory memory) : count_(count) {
    if (count > SIZE_MAX / sizeof(T)) throw Error(WEFT_ERROR_INVALID_ARGUMENT, "the buffer's size overflows");
    void* address = nullptr;
    check(weft_alloc(comm, count * sizeof(T), memory, &address));
    data_.reset(static_cast<T*>(address));
  }

  T* data() const noexcept { return data_.get(); }
  std::size_t size() const noexcept { return data_ ? count_ : 0; }
  T* begin() const noexcept { return data(); }
  T* end() const noexcept { return data() + size(); }
  T& operator[](std::size_t index) const noexcept { return data()[index]; }

 private:
  struct Free {
    void operator()(T* address) const noexcept { weft_free(address); }
  };
  std::unique_ptr<T, Free> data_;
  std::size_t count_;
};

class ScaledSum {
 public:
  explicit ScaledSum(double factor) { check(weft_op_create_scaled_sum(factor, &op_)); }
  ScaledSum(const ScaledSum&) = delete;
  ScaledSum& operator=(const ScaledSum&) = delete;
  ~ScaledSum() { weft_op_destroy(op_); }

  operator weft_op() const noexcept { return op_; }

 private:
  weft_op op_ = WEFT_SUM;
};

// An asynchronous call on host memory: `comm.all_reduce(data, WEFT_SUM, request.async())`.
class Request {
 public:
  Request() = default;
  Request(Request&& other) noexcept : request_(std::exchange(other.request_, nullptr)) {}
  Request& operator=(Request&&) = delete;
  // Waits, since the call may still use its buffers.
  ~Request() { weft_wait(request_); }

  // First waits for the request's last call.
  void* async() {
    wait();
    return weft_async(&request_);
  }
  bool ready() const noexcept { return weft_test(request_) != 0; }
  bool ready_within(double seconds) const noexcept { return weft_test_for(request_, seconds) != 0; }
  void wait() { check(weft_wait(std::exchange(request_, nullptr))); }

 private:
  weft_request* request_ = nullptr;
};

// For Communicator::exchange.
template <Elements Data>
weft_transfer send_to(int peer, const Data& data) {
  using T = std::ranges::range_value_t<Data>;
  return {WEFT_SEND, peer, const_cast<T*>(std::ranges::data(data)), std::ranges::size(data),
          DtypeOf<T>::value};
}

template <Elements Data>
weft_transfer recv_from(int peer, Data&& data) {
  return {WEFT_RECV, peer, std::ranges::data(data), std::ranges::size(data),
          DtypeOf<std::ranges::range_value_t<Data>>::value};
}

class Communicator {
 public:
  // The launcher and the environment decide.
  Communicator() : Communicator(weft_options{}) {}
  // struct_size is filled in here.
  explicit Communicator(weft_options options) {
    options.struct_size = sizeof options;
    weft_comm* comm = nullptr;
    check(weft_init(&options, &comm));
    comm_.reset(comm);
  }
  // Takes ownership.
  explicit Communicator(weft_comm* comm) noexcept : comm_(comm) {}

  weft_comm* get() const noexcept { return comm_.get(); }
  int rank() const noexcept { return weft_rank(get()); }
  int size() const noexcept { return weft_size(get()); }
  int local_rank() const noexcept { return weft_local_rank(get()); }

  // With WEFT_NO_COLOR, the result's get() is null.
  Communicator split(int color, int key = 0, weft_options options = {}) {
    options.struct_size = sizeof options;
    weft_comm* part = nullptr;
    check(weft_split(get(), color, key, &options, &part));
    return Communicator(part);
  }

  Communicator shrink() {
    weft_comm* survivors = nullptr;
    check(weft_shrink(get(), &survivors));
    return Communicator(survivors);
  }

  Communicator restore() {
    weft_comm* whole = nullptr;
    check(weft_restore(get(), &whole));
    return Communicator(whole);
  }

  bool is_replacement() const { return weft_is_replacement(get()) != 0; }
  weft_shrink_info shrink_info() const {
    weft_shrink_info info{};
    info.struct_size = sizeof info;
    check(weft_get_shrink_info(get(), &info));
    return info;
  }

  void set_timeout(double seconds) { check(weft_set_timeout(get(), seconds)); }

  void prepare(int cuda_device) { check(weft_prepare(get(), cuda_device)); }

  template <class T>
  Buffer<T> allocate(std::size_t count, weft_memory memory = WEFT_MEMORY_HOST) {
    return {get(), count, memory};
  }

  template <Elements Out>
  void all_reduce(ConstSpanOf<Out> in, Out&& out, weft_op op = WEFT_SUM, void* stream = WEFT_HOST) {
    expect_size("all_reduce: the output", std::ranges::size(out), in.size());
    check(weft_all_reduce(get(), in.data(), std::ranges::data(out), in.size(), dtype<Out>(), op, stream));
  }

  // In place.
  template <Elements Data>
  void all_reduce(Data&& data, weft_op op = WEFT_SUM, void* stream = WEFT_HOST) {
    all_reduce(ConstSpanOf<Data>(data), data, op, stream);
  }

  template <Elements Out>
  void all_gather(ConstSpanOf<Out> in, Out&& out, void* stream = WEFT_HOST) {
    expect_size("all_gather: the output", std::ranges::size(out), in.size() * ranks());
    check(weft_all_gather(get(), in.data(), std::ranges::data(out), in.size(), dtype<Out>(), stream));
  }

  template <Elements Out>
  void reduce_scatter(ConstSpanOf<Out> in, Out&& out, weft_op op = WEFT_SUM, void* stream = WEFT_HOST) {
    const std::size_t count = std::ranges::size(out);
    expect_size("reduce_scatter: the input", in.size(), count * ranks());
    check(weft_reduce_scatter(get(), in.data(), std::ranges::data(out), count, dtype<Out>(), op, stream));
  }

  template <Elements Data>
  void broadcast(Data&& data, int root, void* stream = WEFT_HOST) {
    check(
        weft_broadcast(get(), std::ranges::data(data), std::ranges::size(data), dtype<Data>(), root, stream));
  }

  void barrier(void* stream = WEFT_HOST) { check(weft_barrier(get(), stream)); }

  template <Elements Out>
  void reduce(ConstSpanOf<Out> in, Out&& out, int root, weft_op op = WEFT_SUM, void* stream = WEFT_HOST) {
    if (rank() == root) expect_size("reduce: the output", std::ranges::size(out), in.size());
    check(weft_reduce(get(), in.data(), std::ranges::data(out), in.size(), dtype<Out>(), op, root, stream));
  }

  template <Elements Out>
  void gather(ConstSpanOf<Out> in, Out&& out, int root, void* stream = WEFT_HOST) {
    if (rank() == root) expect_size("gather: the output", std::ranges::size(out), in.size() * ranks());
    check(weft_gather(get(), in.data(), std::ranges::data(out), in.size(), dtype<Out>(), root, stream));
  }

  template <Elements Out>
  void scatter(ConstSpanOf<Out> in, Out&& out, int root, void* stream = WEFT_HOST) {
    const std::size_t count = std::ranges::size(out);
    if (rank() == root) expect_size("scatter: the input", in.size(), count * ranks());
    check(weft_scatter(get(), in.data(), std::ranges::data(out), count, dtype<Out>(), root, stream));
  }

  template <Elements Out>
  void all_to_all(ConstSpanOf<Out> in, Out&& out, void* stream = WEFT_HOST) {
    const std::size_t count = in.size() / ranks();
    expect_size("all_to_all: the input", in.size(), count * ranks());
    expect_size("all_to_all: the output", std::ranges::size(out), in.size());
    check(weft_all_to_all(get(), in.data(), std::ranges::data(out), count, dtype<Out>(), stream));
  }

  // In these two, the parts follow each other.
  template <Elements Out>
  void all_to_all_v(ConstSpanOf<Out> in, Counts in_counts, Out&& out, Counts out_counts,
                    void* stream = WEFT_HOST) {
    expect_size("all_to_all_v: the input", in.size(), total_of(in_counts));
    expect_size("all_to_all_v: the output", std::ranges::size(out), total_of(out_counts));
    check(weft_all_to_all_v(get(), in.data(), in_counts.data(), nullptr, std::ranges::data(out),
                            out_counts.data(), nullptr, dtype<Out>(), stream));
  }

  template <Elements Out>
  void all_gather_v(ConstSpanOf<Out> in, Out&& out, Counts counts, void* stream = WEFT_HOST) {
    expect_size("all_gather_v: the output", std::ranges::size(out), total_of(counts));
    expect_size("all_gather_v: the input", in.size(), counts[static_cast<std::size_t>(rank())]);
    check(weft_all_gather_v(get(), in.data(), std::ranges::data(out), counts.data(), nullptr, dtype<Out>(),
                            stream));
  }

  template <Elements Data>
  void send(const Data& data, int peer, void* stream = WEFT_HOST) {
    check(weft_send(get(), std::ranges::data(data), std::ranges::size(data), dtype<Data>(), peer, stream));
  }

  template <Elements Data>
  void recv(Data&& data, int peer, void* stream = WEFT_HOST) {
    check(weft_recv(get(), std::ranges::data(data), std::ranges::size(data), dtype<Data>(), peer, stream));
  }

  void exchange(std::span<const weft_transfer> transfers, void* stream = WEFT_HOST) {
    check(weft_exchange(get(), transfers.data(), transfers.size(), stream));
  }

  // Throws the first failure, asynchronous ones included.
  void check_error() const { check(weft_comm_error(get())); }
  void abort() { check(weft_abort(get())); }

 private:
  struct Destroy {
    void operator()(weft_comm* comm) const noexcept { weft_destroy(comm); }
  };

  template <class R>
  static constexpr weft_dtype dtype() {
    return DtypeOf<std::ranges::range_value_t<R>>::value;
  }

  std::size_t ranks() const noexcept { return static_cast<std::size_t>(size()); }

  std::size_t total_of(Counts counts) const {
    expect_size("the list of counts", counts.size(), ranks());
    return std::accumulate(counts.begin(), counts.end(), std::size_t{0});
  }

  static void expect_size(const char* what, std::size_t actual, std::size_t expected) {
    if (actual == expected) return;
    throw Error(WEFT_ERROR_INVALID_ARGUMENT, std::string(what) + " has " + std::to_string(actual) +
                                                 " elements, but must have " + std::to_string(expected));
  }

  std::unique_ptr<weft_comm, Destroy> comm_;
};

}  // namespace weft

#endif
