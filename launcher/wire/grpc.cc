#include <grpcpp/grpcpp.h>

#include <climits>
#include <condition_variable>
#include <cstdlib>
#include <map>
#include <thread>

#include "control/tcp.h"
#include "launcher/wire/inbox.h"
#include "launcher/wire/protobuf.h"
#include "launcher/wire/pump.h"
#include "proto/control.grpc.pb.h"
#include "support/text.h"

namespace weft::launcher {
namespace {

constexpr const char* kTokenKey = "weft-token-bin";
// Jobs meet at whichever address answers, so certificates name the service and not a host.
constexpr const char* kCertificateName = "weft";

// gRPC takes TCP_USER_TIMEOUT from its keep-alive timeout. Its own pings are put off for good: a stopped
// process would fail them.
const std::map<std::string, int> kChannelSettings{
    {GRPC_ARG_KEEPALIVE_TIME_MS, INT_MAX - 1},
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, static_cast<int>(kUnreachableAfter.count() * 1000)},
    {GRPC_ARG_HTTP2_BDP_PROBE, 0},
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, INT_MAX},
    {GRPC_ARG_ENABLE_HTTP_PROXY, 0},
    {GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1},
};

// Once and for good, since shutting gRPC down takes longer than a short job. It would log each stray client.
void start_grpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    const bool quiet = std::getenv("GRPC_VERBOSITY") == nullptr;
    if (quiet) ::setenv("GRPC_VERBOSITY", "NONE", 1);
    grpc_init();
    if (quiet) ::unsetenv("GRPC_VERBOSITY");
  });
}

grpc::SslCredentialsOptions read_certificates(const std::string& folder) {
  const auto read = [&](const char* name) {
    const std::string path = folder + "/" + name;
    return in_context("WEFT_TLS: " + path, [&] { return read_text_file(path); });
  };
  return {read("ca.pem"), read("key.pem"), read("cert.pem")};
}

bool equal_in_constant_time(const grpc::string_ref& given, const std::string& token) {
  if (given.size() != token.size()) return false;
  unsigned difference = 0;
  for (size_t at = 0; at < token.size(); ++at) difference |= given.data()[at] ^ token[at];
  return difference == 0;
}

class GrpcHub final : public Hub {
 public:
  explicit GrpcHub(const Options& options) : token_(options.token) {
    grpc::ServerBuilder builder;
    for (const auto& [name, value] : kChannelSettings) builder.AddChannelArgument(name, value);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, int{options.port_is_reserved});
    builder.AddListeningPort(options.listen, credentials(options.tls), &port_);
    builder.RegisterService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (!server_) {
      fail(ErrorCode::system, "cannot listen on {}: the port is taken{}", options.listen,
           options.tls.empty() ? "" : ", or the files of WEFT_TLS are not a certificate and its key");
    }
    await_caller();
    thread_ = std::jthread([this] {
      run_steps(*queue_, mutex_, [this] {
        callers_.erase(std::exchange(finished_, -1));
        if (callers_.empty()) queue_->Shutdown();
        return false;
      });
    });
  }

  // Ends every stream, and with the last of them the thread.
  ~GrpcHub() override { server_->Shutdown(std::chrono::system_clock::now()); }

  int port() const override { return port_; }
  int fd() const override { return inbox_.fd(); }
  std::vector<Arrival> take() override { return inbox_.take(); }

  void send(int stream, const Downward& message) override {
    v1::Downward proto;
    to_proto(message, proto);
    const std::scoped_lock lock(mutex_);
    if (const auto found = callers_.find(stream); found != callers_.end())
      found->second.pump.send(std::move(proto));
  }

 private:
  using Stream = grpc::ServerAsyncReaderWriter<v1::Downward, v1::Upward>;

  struct Caller {
    Caller(GrpcHub& hub, int id)
        : pump([&hub, id](Upward message) { hub.inbox_.put({id, std::move(message)}); },
               [this, &hub, id] {
                 hub.inbox_.put({id, Hangup{pump.ended_in_silence()}});
                 stream.Finish(grpc::Status::OK, &finished);
               }),
          arrived([this, &hub](bool ok) { ok ? hub.admit(*this) : finished(false); }),
          finished([&hub, id](bool /*ok*/) { hub.finished_ = id; }) {}

    grpc::ServerContext context;
    Stream stream{&context};
    Pump<Stream, Upward, v1::Upward, v1::Downward> pump;
    Step arrived;
    Step finished;
  };

  static std::shared_ptr<grpc::ServerCredentials> credentials(const std::string& tls) {
    if (tls.empty()) return grpc::InsecureServerCredentials();
    const grpc::SslCredentialsOptions files = read_certificates(tls);
    grpc::SslServerCredentialsOptions options(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    options.pem_root_certs = files.pem_root_certs;
    options.pem_key_cert_pairs.push_back({files.pem_private_key, files.pem_cert_chain});
    return grpc::SslServerCredentials(options);
  }

  void await_caller() {
    const int id = next_id_++;
    Caller& caller = callers_.try_emplace(id, *this, id).first->second;
    service_.RequestAttend(&caller.context, &caller.stream, queue_.get(), queue_.get(), &caller.arrived);
  }

  void admit(Caller& caller) {
    await_caller();
    const auto token = caller.context.client_metadata().find(kTokenKey);
    if (token != caller.context.client_metadata().end() && equal_in_constant_time(token->second, token_)) {
      return caller.pump.start(caller.stream);
    }
    caller.stream.Finish({grpc::UNAUTHENTICATED, "it has another token (WEFT_TOKEN)"}, &caller.finished);
  }

  std::string token_;
  int port_ = 0;
  Inbox<Arrival> inbox_;
  v1::Coordinator::AsyncService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::mutex mutex_;
  std::map<int, Caller> callers_;
  int next_id_ = 0;
  int finished_ = -1;  // to be erased when its step has returned
  std::jthread thread_;
};

class GrpcLine final : public Line {
 public:
  explicit GrpcLine(Options options)
      : options_(std::move(options)),
        credentials_(options_.tls.empty() ? grpc::InsecureChannelCredentials()
                                          : grpc::SslCredentials(read_certificates(options_.tls))),
        thread_([this](const std::stop_token& stop) { run(stop); }) {}

  int fd() const override { return inbox_.fd(); }
  std::vector<Arrival> take() override { return inbox_.take(); }

  void send(const Upward& message) override {
    v1::Upward proto;
    to_proto(message, proto);
    const std::scoped_lock lock(mutex_);
    if (!closing_) pump_.send(std::move(proto));
  }

  void close(Seconds limit) override {
    std::unique_lock lock(mutex_);
    if (!std::exchange(closing_, true)) pump_.finish_with([this](Step* step) { stream_->WritesDone(step); });
    ended_.wait_for(lock, limit, [&] { return done_; });
  }

 private:
  using Stream = grpc::ClientAsyncReaderWriter<v1::Upward, v1::Downward>;

  void run(const std::stop_token& stop) {
    Hangup hangup;
    try {
      hangup = attend(reach(stop), stop);
    } catch (...) {
      hangup.reason = current_failure().what();
    }
    inbox_.put(std::move(hangup));
    const std::scoped_lock lock(mutex_);
    done_ = true;
    ended_.notify_all();
  }

  // gRPC would try the addresses one after another, and wait long for each dead end.
  Contact reach(const std::stop_token& stop) const {
    const Deadline deadline(options_.patience);
    for (Seconds pause{0.002};; pause = std::min(2 * pause, Seconds(0.25))) {
      Contact contact = options_.find();
      if (const auto connection = control::connect_to_any(contact.addresses, Seconds(1.5))) {
        contact.addresses = connection->address;
        return contact;
      }
      if (stop.stop_requested() || deadline.expired()) {
        if (contact.addresses.empty())
          fail(ErrorCode::system, "the job's directory does not say where it is");
        fail(ErrorCode::system, "nothing answers at {}", contact.addresses);
      }
      std::this_thread::sleep_for(pause);
    }
  }

  Hangup attend(const Contact& contact, const std::stop_token& stop) {
    grpc::ChannelArguments arguments;
    for (const auto& [name, value] : kChannelSettings) arguments.SetInt(name, value);
    arguments.SetSslTargetNameOverride(kCertificateName);
    const std::string target = (contact.addresses.starts_with('[') ? "ipv6:" : "ipv4:") + contact.addresses;
    const auto stub = v1::Coordinator::NewStub(grpc::CreateCustomChannel(target, credentials_, arguments));
    context_.AddMetadata(kTokenKey, contact.token);
    stream_ = stub->PrepareAsyncAttend(&context_, &queue_);
    const std::stop_callback cancel(stop, [this] { context_.TryCancel(); });
    Step started = [this](bool ok) {
      accepted_ = ok;
      pump_.start(*stream_);
    };
    stream_->StartCall(&started);
    run_steps(queue_, mutex_, [this] { return finished_; });
    if (status_.error_code() == grpc::UNAUTHENTICATED) return {false, status_.error_message()};
    if (pump_.ended_in_silence()) return {true, "it is unreachable"};
    return {false, accepted_ ? "it has ended" : "it refuses the connection; WEFT_TLS may differ"};
  }

  Options options_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  Inbox<Arrival> inbox_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<Stream> stream_;
  grpc::Status status_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool accepted_ = false;
  bool closing_ = false;
  bool finished_ = false;
  bool done_ = false;
  Step finish_ = [this](bool /*ok*/) { finished_ = true; };
  Pump<Stream, Downward, v1::Downward, v1::Upward> pump_{
      [this](Downward message) { inbox_.put(std::move(message)); },
      [this] { stream_->Finish(&status_, &finish_); }};
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Hub> Hub::open(const Options& options) {
  start_grpc();
  return std::make_unique<GrpcHub>(options);
}

std::unique_ptr<Line> Line::dial(Options options) {
  start_grpc();
  return std::make_unique<GrpcLine>(std::move(options));
}

}  // namespace weft::launcher
