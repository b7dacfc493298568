#include "runtime/host/executor.h"

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/call/call_label.h"

namespace weft::host {
namespace {

// To the CPU, GPU memory is addresses that cannot be read. The kernel can try without crashing us.
[[gnu::cold]] void check_readable(const void* address) {
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{const_cast<void*>(address), 1};
  if (::process_vm_readv(::getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT) {
    fail(ErrorCode::invalid_argument,
         "the CPU cannot read {}, but the stream is WEFT_HOST. If that is GPU device memory, pass a CUDA "
         "stream",
         address);
  }
}

// `begin` starts it on the runner, once the calls before it have ended.
template <class Begin>
class CallInTurn final : public Operation {
 public:
  CallInTurn(CallRunner& runner, Begin begin)
      : Operation(Channel::host_calls),
        runner_(runner),
        begin_(std::move(begin)),
        label_length_(call_label().copy(label_.data(), label_.size())) {}

  Progress advance() override {
    if (std::exchange(begun_, true)) return runner_.advance();
    runner_.set_label({label_.data(), label_length_});
    begin_(runner_);
    return std::max(runner_.advance(), Progress::moved);  // sleeping peers must hear that it has begun
  }

  void examine(Deadline& stall) override {
    if (begun_) runner_.examine(stall);
  }

  bool rest() override { return begun_ && runner_.rest(); }

  void abandon() noexcept override {
    if (begun_) runner_.abandon();
  }

 private:
  CallRunner& runner_;
  Begin begin_;
  std::array<char, control::kLongestLabel> label_;  // another thread may begin the call
  size_t label_length_;
  bool begun_ = false;
};

template <class Begin>
std::shared_ptr<Operation> in_turn(CallRunner& runner, Begin begin) {
  return std::make_shared<CallInTurn<Begin>>(runner, std::move(begin));
}

}  // namespace

Executor::Executor(Health& health, PeerLinks& links, HangDetector& detector, Engine& engine,
                   const SharedBuffers& buffers, bool checks_nan)
    : health_(health),
      engine_(engine),
      runner_(health, links, detector, buffers, checks_nan),
      desk_{health.roster(),
            links,
            detector,
            engine,
            health.recorder().page().pairs,
            health.recorder().page().host_tallies} {}

void Executor::run(const Call& call) {
  seen_.check_once(call, {}, check_readable);
  auto attempt = CallRunner::Attempt::declined;
  const bool has_turn = engine_.take_idle_turn([&](int polls) {
    runner_.set_label(call_label());
    attempt = runner_.attempt(call, polls);
  });
  if (attempt == CallRunner::Attempt::done) return engine_.end_idle_turn();
  CallInTurn operation(runner_, [&](CallRunner& runner) {
    if (attempt == CallRunner::Attempt::declined) runner.begin(call, {});
  });
  has_turn ? engine_.run_with_turn(operation) : engine_.run(operation);
}

std::shared_ptr<Operation> Executor::make_call(const Call& call, std::vector<Transfer> parts) {
  check_buffers(call, parts);
  std::shared_ptr<Operation> operation =
      in_turn(runner_, [call, parts = std::move(parts)](CallRunner& runner) { runner.begin(call, parts); });
  if (runner_.is_short(call.collective)) operation->mark_short();
  return operation;
}

template <class FusedCall>
std::shared_ptr<Operation> Executor::make_call(const FusedCall& call) {
  call.for_each_buffer([&](const void* address) { seen_.check_once(address, check_readable); });
  return in_turn(runner_, [call](CallRunner& runner) { runner.begin(call); });
}
template std::shared_ptr<Operation> Executor::make_call(const NormCall&);
template std::shared_ptr<Operation> Executor::make_call(const moe::Call&);

std::shared_ptr<Operation> Executor::make_exchange(std::vector<Transfer> transfers) {
  check_buffers({}, transfers);
  return std::make_shared<Exchange>(desk_, std::move(transfers));
}

void Executor::run_set_up(CollectiveKind kind, const std::function<void(SetUp&)>& steps) {
  const std::scoped_lock lock(set_up_mutex_);
  const Seconds timeout = health_.timeout();
  if (kind != CollectiveKind::init) run({.collective = {.kind = kind}});
  SetUp set_up(health_.roster(), health_.host(), [&](const Call& call) {
    CallInTurn operation(runner_, [&](CallRunner& runner) { runner.resume(call); });
    operation.set_timeout(timeout);
    engine_.run(operation);
  });
  std::exception_ptr agreed;
  try {
    steps(set_up);
  } catch (const AgreedFailure&) {
    agreed = std::current_exception();
  } catch (...) {
    throw health_.record(current_failure());
  }
  runner_.complete_set_up();
  if (agreed) std::rethrow_exception(agreed);
}

void Executor::check_buffers(const Call& call, std::span<const Transfer> transfers) {
  seen_.check_once(call, transfers, check_readable);
}

}  // namespace weft::host
