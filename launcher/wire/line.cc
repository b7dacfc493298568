#include <grpcpp/grpcpp.h>
#include <sys/socket.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <thread>

#include "control/settings.h"
#include "launcher/wire/grpc.h"
#include "launcher/wire/inbox.h"
#include "launcher/wire/pump.h"
#include "proto/control.grpc.pb.h"
#include "support/random.h"
#include "support/socket/tcp.h"

namespace weft::launcher {
namespace {

// Long enough for TCP's first retry, and no longer, as its later ones are far apart.
constexpr Seconds kRoundLimit{1.2};
constexpr Seconds kFirstPause{0.002};
constexpr Seconds kLongestPause{0.25};
constexpr Seconds kDiallingTick{0.005};
// An earlier job's coordinator may hold the only address for a few seconds more.
constexpr Seconds kStrangerLimit{10};
constexpr const char* kCoordinatorHasEnded = "it has ended";

// Every address that answers gets a call of its own, and the first to prove itself is kept. So a stranger
// that answers sooner, or that answers and then says nothing, holds nothing up.
class GrpcLine final : public Line {
 public:
  explicit GrpcLine(Options options)
      : options_(std::move(options)), thread_([this](const std::stop_token& stop) { run(stop); }) {}

  int fd() const override { return inbox_.fd(); }
  std::vector<Arrival> take() override { return inbox_.take(); }

  void send(const Upward& message) override {
    v1::Frame frame;
    to_proto(message, *frame.mutable_up());
    const std::scoped_lock lock(mutex_);
    if (!closing_ && !ended_) session_.send(std::move(frame));
  }

  State state() override {
    const std::scoped_lock lock(mutex_);
    return {session_.silence(), outage_, refusals_.has_value()};
  }

  bool close(Seconds limit) override {
    std::unique_lock lock(mutex_);
    if (!std::exchange(closing_, true) && !ended_) {
      v1::Frame frame;
      frame.set_last(true);
      session_.send(std::move(frame));
    }
    for (const Deadline deadline(limit); !ended_ && !deadline.expired();) end_.wait_for(lock, kLongestPause);
    return ended_;
  }

 private:
  using Rpc = grpc::ClientAsyncReaderWriter<v1::Frames, v1::Frames>;

  struct Attempt {
    Attempt(GrpcLine& line, std::string to)
        : address(std::move(to)),
          handshake(line.handshake_limit_),
          pump([this, &line](const v1::Frame& frame) { line.read(*this, frame); },
               [this, &line] {
                 line.note_end(*this);
                 rpc->Finish(&status, &finished);
               }) {}

    std::string address;
    std::string challenge = random_text(2);
    Deadline handshake;
    std::unique_ptr<v1::Coordinator::Stub> stub;
    grpc::ClientContext context;
    std::unique_ptr<Rpc> rpc;
    grpc::Status status;
    Pump<Rpc> pump;
    bool is_cancelled = false;
    bool is_finished = false;
    Step started = [this](bool /*ok*/) { pump.start(*rpc); };
    Step finished = [this](bool /*ok*/) { is_finished = true; };
  };

  void run(const std::stop_token& stop) {
    const std::stop_callback cancel(stop, [this] {
      const std::scoped_lock lock(mutex_);
      end(kCoordinatorHasEnded);
    });
    for (std::unique_lock lock(mutex_); !ended_ || !attempts_.empty();) {
      const bool is_dialling = current_ == nullptr && !ended_;
      lock.unlock();
      if (is_dialling) dial();
      lock.lock();
      const Seconds limit = until_next_duty();
      lock.unlock();
      run_step(queue_, mutex_, limit);
      lock.lock();
      session_.beat();
      attempts_.remove_if([](const Attempt& attempt) { return attempt.is_finished; });
      for (Attempt& attempt : attempts_) {
        if (&attempt != current_ && attempt.handshake.expired()) abandon(attempt);
      }
    }
  }

  Seconds until_next_duty() const {
    if (ended_) return attempts_.empty() ? Seconds(0) : kLongestPause;
    if (current_ != nullptr) return std::max(session_.until_beat(), Seconds(0));
    // A round's sockets are polled, and less often the longer that they take.
    if (round_) return std::max(kDiallingTick, round_deadline_.waited());
    return std::max(kDiallingTick, until_next_round());
  }

  Seconds until_next_round() const {
    const Seconds rest = attempts_.empty() ? pause_.limit()
                         : home_.empty()   ? std::min(handshake_limit_, kHandshakeLimit) / 2
                                           : heartbeat_period();
    return rest - pause_.waited();
  }

  // Looking up names and files may block, so that is done without the lock.
  void dial() try {
    if (!round_ && until_next_round() <= Seconds(0) && !is_out_of_patience()) begin_round();
    const std::vector<Dialler::Answer> answers =
        round_ ? round_->take(Seconds(0)) : std::vector<Dialler::Answer>();
    const std::scoped_lock lock(mutex_);
    if (ended_) return;
    for (const Dialler::Answer& answer : answers) hear(answer);
    if (round_ && (round_->is_over() || round_deadline_.expired())) {
      if (!home_has_answered_) refusals_.reset();
      round_.reset();
      pause_ = Deadline(std::clamp(2 * pause_.limit(), kFirstPause, kLongestPause));
    }
    if (refusals_ && refusals_->expired()) end(kCoordinatorHasEnded);
    if (!round_ && attempts_.empty() && is_out_of_patience()) end(why_unanswered());
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    end(current_failure().what());
  }

  void begin_round() {
    if (home_.empty()) {
      const std::string token = std::exchange(contact_, options_.find()).token;
      if (!contact_.addresses.empty() && (!key_ || token != contact_.token)) {
        const Certificates files = certificates_for(key_.emplace(contact_.token), options_.tls);
        credentials_ = grpc::SslCredentials({files.authority, files.key, files.certificate});
      }
    }
    if (home_.empty()) {
      // A coordinator that is slow with first handshakes has thousands to make; more calls would swamp it.
      std::set<std::string> called;
      for (const Attempt& attempt : attempts_) called.insert(attempt.address);
      round_.emplace(contact_.addresses, called);
    } else {
      round_.emplace(home_ + "," + contact_.addresses);  // a name may have gone with its pod
    }
    round_deadline_ = Deadline(kRoundLimit);
    home_has_answered_ = false;
    has_dialled_ = true;
  }

  bool is_out_of_patience() const {
    const bool has_no_other =
        stranger_ && contact_.addresses.find(',') == std::string::npos && stranger_->second.expired();
    // A host that takes the connection is there, and may only be too busy for its handshakes.
    const bool is_only_slow = has_stalled_ && !stranger_ && patience_.waited() < process_settings().timeout;
    return has_dialled_ && home_.empty() && ((patience_.expired() && !is_only_slow) || has_no_other);
  }

  std::string why_unanswered() const {
    if (contact_.addresses.empty()) return "the job's directory does not say where it is";
    if (!stranger_ && has_stalled_) return fmt::format("what listens at {} says nothing", contact_.addresses);
    if (!stranger_) return fmt::format("nothing answers at {}", contact_.addresses);
    return fmt::format(
        "what answers at {} has another token (WEFT_TOKEN), or its WEFT_TLS or version differs",
        stranger_->first);
  }

  void hear(const Dialler::Answer& answer) {
    home_has_answered_ |= answer.address == home_;
    if (answer.socket) {
      // gRPC makes its own connection. A reset leaves this one's port free, and the far end nothing to do.
      const linger reset{.l_onoff = 1};
      ::setsockopt(answer.socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
      // A coordinator that is suspended completes no handshake, but its host is not silent.
      if (answer.address == home_ && !refusals_) outage_ = Outage{};
      if (std::ranges::count(attempts_, answer.address, &Attempt::address) == 0) call(answer.address);
    } else if (answer.address == home_) {
      is_own_address(home_) ? end(kCoordinatorHasEnded) : note_refusal();
    }
  }

  void note_refusal() {
    if (!refusals_) refusals_.emplace(process_settings().host_timeout);
  }

  void call(const std::string& address) {
    if (ended_) return;
    grpc::ChannelArguments arguments;
    for (const auto& [name, value] : channel_settings()) arguments.SetInt(name, value);
    // It bounds TLS's handshake too.
    arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS,
                     static_cast<int>(1000 * std::max(handshake_limit_, kHandshakeLimit).count()));
    arguments.SetSslTargetNameOverride(kCertificateName);
    Attempt& attempt = attempts_.emplace_back(*this, address);
    const std::optional<std::string> stand_in = stand_in_for(address);
    const std::string target =
        stand_in ? "unix-abstract:" + *stand_in : (address.starts_with('[') ? "ipv6:" : "ipv4:") + address;
    attempt.stub = v1::Coordinator::NewStub(grpc::CreateCustomChannel(target, credentials_, arguments));
    attempt.rpc = attempt.stub->PrepareAsyncAttend(&attempt.context, &queue_);
    attempt.rpc->StartCall(&attempt.started);
    auto opening = std::make_shared<v1::Frame>();
    opening->mutable_greeting()->set_challenge(attempt.challenge);
    attempt.pump.send(std::move(opening));
  }

  void read(Attempt& attempt, const v1::Frame& frame) {
    if (attempt.is_cancelled) return;
    if (&attempt != current_) return greet(attempt, frame.greeting());
    if (session_.accept(frame)) {
      if (std::optional<Downward> message = message_in<Downward>(frame.down()))
        inbox_.put(*std::move(message));
    }
    if (closing_ && session_.is_all_confirmed()) end(kCoordinatorHasEnded);
  }

  void greet(Attempt& attempt, const v1::Greeting& greeting) {
    if (!key_ || !key_->is_proof(greeting.proof(), kCoordinatorRole, attempt.challenge)) {
      note_stranger(attempt.address);
      return abandon(attempt);
    }
    // A job that was started again may have the same address and token.
    if (!home_.empty() && greeting.name() != hub_name_) return end(kCoordinatorHasEnded);
    handshake_limit_ = kHandshakeLimit;
    hub_name_ = greeting.name();
    home_ = attempt.address;
    current_ = &attempt;
    for (Attempt& other : attempts_) {
      if (&other != current_) abandon(other);
    }
    round_.reset();
    outage_.reset();
    refusals_.reset();
    pause_ = Deadline(Seconds(0));

    auto answer = std::make_shared<v1::Frame>();
    answer->mutable_greeting()->set_proof(key_->proof(kCallerRole, greeting.challenge()));
    answer->mutable_greeting()->set_name(name_);
    answer->mutable_greeting()->set_redials(options_.redials);
    attempt.pump.send(std::move(answer));
    session_.attach([&attempt](SharedFrame frame) { attempt.pump.send(std::move(frame)); });
  }

  void note_end(const Attempt& attempt) {
    if (&attempt == current_) {
      current_ = nullptr;
      session_.detach();
      outage_ = outage_of(session_);
      if (!options_.redials) end(kCoordinatorHasEnded);
    } else if (!attempt.is_cancelled && attempt.handshake.waited() < kRoundLimit) {
      // A handshake that stalls may be a suspended coordinator's, or an outage.
      note_stranger(attempt.address);
    } else if (attempt.address == home_) {
      refusals_.reset();
    } else if (home_.empty() && options_.redials) {
      has_stalled_ = true;
      handshake_limit_ = std::max(handshake_limit_, 2 * attempt.handshake.waited());
    }
  }

  void note_stranger(const std::string& address) {
    if (address == home_) note_refusal();
    if (!stranger_) stranger_.emplace(address, std::min(options_.patience / 2, kStrangerLimit));
  }

  static void abandon(Attempt& attempt) {
    if (!std::exchange(attempt.is_cancelled, true)) attempt.context.TryCancel();
  }

  void end(const std::string& reason) {
    if (std::exchange(ended_, true)) return;
    for (Attempt& attempt : attempts_) abandon(attempt);
    inbox_.put(Hangup{reason});
    end_.notify_all();
  }

  Options options_;
  std::string name_ = random_text(2);
  Inbox<Arrival> inbox_;
  grpc::CompletionQueue queue_;

  // The thread's own.
  Contact contact_;
  std::optional<JobKey> key_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::string home_;  // where the coordinator last answered
  std::string hub_name_;
  std::optional<std::pair<std::string, Deadline>> stranger_;  // the first that answered without the token
  std::optional<Dialler> round_;
  Deadline round_deadline_{kRoundLimit};
  Deadline pause_{Seconds(0)};
  Deadline patience_{options_.patience};
  Seconds handshake_limit_ =
      options_.redials ? std::min(kFirstHandshakeLimit, options_.patience) : kHandshakeLimit;
  bool has_stalled_ = false;  // a first handshake
  bool has_dialled_ = false;
  bool home_has_answered_ = false;  // in this round

  std::mutex mutex_;
  std::condition_variable end_;
  Session session_{heartbeat_period()};
  std::list<Attempt> attempts_;
  Attempt* current_ = nullptr;
  std::optional<Outage> outage_;
  std::optional<Deadline> refusals_;
  bool closing_ = false;
  bool ended_ = false;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Line> Line::dial(Options options) {
  start_grpc();
  return std::make_unique<GrpcLine>(std::move(options));
}

}  // namespace weft::launcher
