// Turns a communicator's calls on host memory into operations. Thread-safe.
#pragma once

#include <functional>
#include <mutex>

#include "runtime/bootstrap/set_up.h"
#include "runtime/call/seen_addresses.h"
#include "runtime/host/call_runner.h"
#include "runtime/host/exchange.h"
#include "runtime/progress/engine.h"

namespace weft::host {

class Executor {
 public:
  // Collective.
  Executor(Health& health, PeerLinks& links, HangDetector& detector, Engine& engine,
           const SharedBuffers& buffers, bool checks_nan);

  void set_planner(Planner planner) { runner_.set_planner(std::move(planner)); }
  const Planner& planner() const { return runner_.planner(); }

  // In a job on one host.
  MailboxCheck& mailbox_check() { return runner_.mailbox_check(); }

  // Blocks.
  void run(const Call& call);
  // For the Engine. `parts` are the transfers of an uneven collective.
  std::shared_ptr<Operation> make_call(const Call& call, std::vector<Transfer> parts);
  // For a NormCall or a moe::Call.
  template <class FusedCall>
  std::shared_ptr<Operation> make_call(const FusedCall& call);
  std::shared_ptr<Operation> make_exchange(std::vector<Transfer> transfers);

  // Runs `steps` as one call, after every rank has arrived with the same kind. CollectiveKind::init waits for
  // nobody. An AgreedFailure leaves the communicator usable.
  void run_set_up(CollectiveKind kind, const std::function<void(SetUp&)>& steps);

 private:
  void check_buffers(const Call& call, std::span<const Transfer> transfers);

  Health& health_;
  Engine& engine_;
  CallRunner runner_;
  TransferDesk desk_;
  SeenAddresses seen_;
  std::mutex set_up_mutex_;
};

}  // namespace weft::host
