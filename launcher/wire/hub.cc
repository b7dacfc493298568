#include <grpcpp/grpcpp.h>

#include <thread>

#include "launcher/wire/grpc.h"
#include "launcher/wire/inbox.h"
#include "launcher/wire/pump.h"
#include "proto/control.grpc.pb.h"
#include "support/random.h"
#include "support/socket/tcp.h"

namespace weft::launcher {
namespace {

// For the confirmation of a last message to get out.
constexpr std::chrono::milliseconds kShutdownGrace{100};
// Each takes some 50 µs of the coordinator's one thread, so a larger job's streams beat less often.
constexpr double kHeartbeatsInAPeriod = 500;

class GrpcHub final : public Hub {
 public:
  explicit GrpcHub(const Options& options) : key_(options.token) {
    grpc::ServerBuilder builder;
    for (const auto& [name, value] : channel_settings()) builder.AddChannelArgument(name, value);
    // The stand-in is named after the port, which must then be known beforehand.
    const bool needs_stand_in = is_loopback_down();
    std::string listen = options.listen;
    std::optional<ReservedPort> chosen;
    if (needs_stand_in && listen.ends_with(":0"))
      listen.replace(listen.size() - 1, 1, std::to_string(chosen.emplace(false).number()));
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, int{options.port_is_reserved || chosen});
    const auto tls = credentials(certificates_for(key_, options.tls));
    builder.AddListeningPort(listen, tls, &port_);
    if (needs_stand_in) {
      const std::string own = listen_address(parse_address(listen).port, true);
      builder.AddListeningPort("unix-abstract:" + stand_in_for(own).value_or(""), tls);
    }
    builder.RegisterService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (!server_) {
      fail(ErrorCode::system, "cannot listen on {}: the port is taken{}", options.listen,
           options.tls.empty() ? "" : ", or the files of WEFT_TLS are not a certificate and its key");
    }
    await_caller();
    thread_ = std::jthread([this] { run(); });
  }

  // Ends every connection, and with the last of them the thread.
  ~GrpcHub() override { server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace); }

  int port() const override { return port_; }
  int fd() const override { return inbox_.fd(); }
  std::vector<Arrival> take() override { return inbox_.take(); }

  void send(int stream, const Downward& message) override {
    v1::Frame frame;
    to_proto(message, *frame.mutable_down());
    const std::scoped_lock lock(mutex_);
    if (const auto found = streams_.find(stream); found != streams_.end() && !found->second.has_ended)
      found->second.session.send(std::move(frame));
  }

 private:
  using Rpc = grpc::ServerAsyncReaderWriter<v1::Frames, v1::Frames>;
  struct Caller;

  // One that has ended stays, in case the confirmation of its last message is lost.
  struct Stream {
    Session session{heartbeat_period()};
    Caller* caller = nullptr;
    bool redials = false;
    bool has_ended = false;
  };

  // One connection.
  struct Caller {
    Caller(GrpcHub& hub, int id)
        : pump([this, &hub](const v1::Frame& frame) { hub.read(*this, frame); },
               [this, &hub] {
                 hub.detach(*this);
                 rpc.Finish(grpc::Status::OK, &finished);
               }),
          arrived([this, &hub](bool ok) { ok ? hub.admit(*this) : finished(false); }),
          finished([&hub, id](bool /*ok*/) { hub.finished_ = id; }) {}

    grpc::ServerContext context;
    Rpc rpc{&context};
    Pump<Rpc> pump;
    Step arrived;
    Step finished;
    std::optional<Deadline> handshake;
    std::string challenge;  // empty until it is sent
    int stream = -1;        // until it has answered that
  };

  static std::shared_ptr<grpc::ServerCredentials> credentials(const Certificates& files) {
    grpc::SslServerCredentialsOptions options(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    options.pem_root_certs = files.authority;
    options.pem_key_cert_pairs.push_back({files.key, files.certificate});
    return grpc::SslServerCredentials(options);
  }

  void run() {
    const Seconds period = heartbeat_period();
    for (Deadline round(period / 4); run_step(*queue_, mutex_, period / 4);) {
      const std::scoped_lock lock(mutex_);
      if (callers_.erase(std::exchange(finished_, -1)) > 0 && callers_.empty()) queue_->Shutdown();
      if (!round.expired()) continue;
      round = Deadline(period / 4);
      for (auto& [id, stream] : streams_) {
        stream.session.set_idle_period(period * static_cast<double>(callers_.size()) / kHeartbeatsInAPeriod);
        stream.session.beat();
      }
      for (auto& [id, caller] : callers_) {
        if (caller.handshake && caller.handshake->expired()) caller.context.TryCancel();
      }
    }
  }

  void await_caller() {
    const int id = next_caller_++;
    Caller& caller = callers_.try_emplace(id, *this, id).first->second;
    service_.RequestAttend(&caller.context, &caller.rpc, queue_.get(), queue_.get(), &caller.arrived);
  }

  void admit(Caller& caller) {
    await_caller();
    caller.handshake.emplace(kFirstHandshakeLimit);
    caller.pump.start(caller.rpc);
  }

  void read(Caller& caller, const v1::Frame& frame) {
    if (caller.stream < 0) return greet(caller, frame.greeting());
    Stream* const stream = stream_of(caller);
    if (stream == nullptr || !stream->session.accept(frame)) return;
    if (frame.last()) {
      stream->has_ended = true;
      inbox_.put({caller.stream, Hangup{}});
    } else if (std::optional<Upward> message = message_in<Upward>(frame.up())) {
      inbox_.put({caller.stream, *std::move(message)});
    }
  }

  void greet(Caller& caller, const v1::Greeting& greeting) {
    if (!caller.challenge.empty()) {
      const bool is_proved = key_.is_proof(greeting.proof(), kCallerRole, caller.challenge);
      return is_proved ? attach(caller, greeting) : caller.context.TryCancel();
    }
    auto answer = std::make_shared<v1::Frame>();
    answer->mutable_greeting()->set_challenge(caller.challenge = random_text(2));
    answer->mutable_greeting()->set_proof(key_.proof(kCoordinatorRole, greeting.challenge()));
    answer->mutable_greeting()->set_name(name_);
    caller.pump.send(std::move(answer));
  }

  void attach(Caller& caller, const v1::Greeting& greeting) {
    caller.handshake.reset();
    caller.stream = greeting.redials()
                        ? stream_named_.try_emplace(greeting.name(), next_stream_).first->second
                        : next_stream_;
    ++next_stream_;
    const auto [entry, is_new] = streams_.try_emplace(caller.stream);
    Stream& stream = entry->second;
    if (stream.caller != nullptr) {
      stream.caller->context.TryCancel();  // only the other end has noticed that it broke
    } else if (!is_new && !stream.has_ended) {
      inbox_.put({caller.stream, Reconnected{}});
    }
    stream.caller = &caller;
    stream.redials = greeting.redials();
    stream.session.attach([&caller](SharedFrame frame) { caller.pump.send(std::move(frame)); });
  }

  void detach(const Caller& caller) {
    Stream* const stream = stream_of(caller);
    if (stream == nullptr) return;
    stream->caller = nullptr;
    stream->session.detach();
    if (stream->has_ended) return;
    if (stream->redials) return inbox_.put({caller.stream, outage_of(stream->session)});
    streams_.erase(caller.stream);
    inbox_.put({caller.stream, Hangup{}});
  }

  // Null unless the caller is its stream's latest.
  Stream* stream_of(const Caller& caller) {
    const auto found = streams_.find(caller.stream);
    return found != streams_.end() && found->second.caller == &caller ? &found->second : nullptr;
  }

  JobKey key_;
  std::string name_ = random_text(2);
  int port_ = 0;
  Inbox<Arrival> inbox_;
  v1::Coordinator::AsyncService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::mutex mutex_;
  std::map<int, Caller> callers_;
  std::map<int, Stream> streams_;
  std::map<std::string, int> stream_named_;
  int next_caller_ = 0;
  int next_stream_ = 0;
  int finished_ = -1;  // a caller, to be erased when its step has returned
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Hub> Hub::open(const Options& options) {
  start_grpc();
  return std::make_unique<GrpcHub>(options);
}

}  // namespace weft::launcher
