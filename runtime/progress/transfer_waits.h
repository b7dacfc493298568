// Who waits for which asynchronous transfer. One that nobody waits for has no deadline.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "runtime/progress/operation.h"

namespace weft {

// Thread-safe. Requests share it, so that they can be polled while their communicator is destroyed.
class TransferWaits {
 public:
  using Transfers = std::shared_ptr<TransferOperation>;

  struct Wait {
    Transfers transfers;
    bool is_blocking = false;
    bool is_new = true;      // it began after the last look
    bool is_renewed = true;  // it blocks, or was polled after the last look
    bool is_over = false;
    Seconds patience{};  // the caller's own limit
    Clock::duration polled{};
  };

  // Whoever polls less often than this is busy with something else.
  static constexpr Seconds kLongestPollingPeriod{2};

  void block(const Transfers& transfers);
  // `call_epoch` differs from the last poll's if the process has made a call since. It then only looks in on
  // the transfers, unless it has `patience`.
  void poll(const Transfers& transfers, uint64_t call_epoch, Seconds patience);
  void forget(const Transfers& transfers);

  // For the Engine. A wait that is over comes a last time.
  std::vector<Wait> look();
  bool has_blocking_wait();

 private:
  std::mutex mutex_;
  std::unordered_map<Transfers, Wait> waits_;
};

}  // namespace weft
