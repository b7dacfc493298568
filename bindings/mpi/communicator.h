#pragma once

#include <mpi.h>

#include "bindings/mpi/buffer.h"
#include "bindings/mpi/uneven_state.h"
#include "bindings/preload/start_up.h"

namespace weft::mpi {

// Only a rank itself knows whether its buffers are on a device. Below this size such a rank goes through a
// copy on the host, which the others need not know.
inline constexpr size_t kAskAboutDevicesFrom = size_t{256} * 1024;

// What the front end keeps for an MPI communicator, as an attribute of it. A pending call shares it.
class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  // Local. `mpi` is not MPI_COMM_NULL. Throws if MPI has found it invalid.
  static Communicator& of(MPI_Comm mpi);
  // Collective. With the whole job first, Weft's diagnoses know every process by its rank there.
  static void start_world();

  explicit Communicator(MPI_Comm mpi);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  // Once the program has freed it, MPI_COMM_WORLD stands in.
  MPI_Comm mpi() const { return mpi_; }
  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_rank(int root) const { return root >= 0 && root < size_; }

  // Why no call on this communicator can be Weft's, as far as is known by now.
  Route route() const { return route_; }
  // Collective, before every blocking call that might be Weft's, whatever its arguments. It starts Weft once
  // the calls so far make that pay.
  void count_call() {
    if (is_young_) grow_older();
  }
  // Collective, for a blocking call that Weft could take.
  Route enter(size_t bytes, bool has_root) { return weft_ ? Route::weft : enter_unstarted(bytes, has_root); }
  // Null until it has started.
  weft_comm* weft() const { return weft_.get(); }

  // Whether some rank's MPI library can take device memory at all.
  bool may_have_devices() const { return may_have_devices_; }
  // Collective: whether any rank's buffers are on a device.
  bool ask_about_devices(const Buffer& in, const Buffer& out) const;

  // Unless all is well, these call the communicator's error handler, and throw Raised.
  void check(weft_status status) const {
    if (status != WEFT_OK) raise(weft_last_error());
  }
  [[noreturn]] void raise(const std::string& message) const;
  [[noreturn]] void refuse_counts(int sender, size_t sent, size_t expected) const;
  // In place of enter(). MPI may accept such a call, but the peers would not follow this rank there.
  Route refuse_own_counts(size_t sent, size_t expected);

  UnevenState uneven;

 private:
  static int attribute_key();
  void grow_older();
  Route enter_unstarted(size_t bytes, bool has_root);
  void start();

  MPI_Comm mpi_;
  int rank_ = 0;
  int size_ = 0;
  Route route_ = Route::weft;
  bool is_young_ = false;
  uint64_t young_calls_ = 0;
  uint64_t young_bytes_ = 0;
  std::optional<preload::Failure> start_failure_;
  std::shared_ptr<weft_comm> weft_;
  bool may_have_devices_ = false;
};

// Ends the process if it runs on another kind of MPI library than this file was compiled for, as their
// handles have nothing in common. Allowed before MPI_Init.
void require_matching_library();

}  // namespace weft::mpi
