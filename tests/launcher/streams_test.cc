// The control plane's streams, through a relay that can listen in and break connections.
#include "launcher/wire/streams.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <atomic>
#include <list>
#include <mutex>

#include "support/socket/local_socket.h"
#include "support/socket/tcp.h"
#include "tests/launcher/helpers.h"

namespace weft::testing {
namespace {

using launcher::Hub;
using launcher::Line;

constexpr const char* kJobToken = "0123456789abcdef-the-job's-token";

std::string loopback(int port) { return listen_address(port, true); }

// Without a target, it accepts connections and says nothing.
class Relay {
 public:
  explicit Relay(int target = 0) : target_(target) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    if (::bind(listener_.get(), generic, length) != 0 || ::listen(listener_.get(), 16) != 0 ||
        ::getsockname(listener_.get(), generic, &length) != 0)
      fail_errno("listen");
    port_ = ntohs(address.sin_port);
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) pass_on();
    });
  }

  std::string address() const { return loopback(port_); }
  void redirect(int target, bool drops_connections = true) {
    const std::scoped_lock lock(mutex_);
    target_ = target;
    if (drops_connections) ends_.clear();
  }
  // From now on each connection is dropped once it has carried so much, with the rest of that read.
  void break_after(size_t bytes) { budget_ = bytes; }
  int breaks() const { return breaks_; }
  std::string overheard() {
    const std::scoped_lock lock(mutex_);
    return overheard_;
  }

 private:
  struct Ends {
    std::array<FileDescriptor, 2> sockets;
    size_t carried = 0;
  };

  void pass_on() {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const std::scoped_lock lock(mutex_);
    if (FileDescriptor near(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)); near) {
      auto far = target_ ? connect_to_any(loopback(target_), Seconds(10)) : std::nullopt;
      ends_.push_back({{std::move(near), far ? std::move(far->socket) : FileDescriptor()}});
    }
    ends_.remove_if([&](Ends& ends) { return !copy(ends, 0) || !copy(ends, 1); });
  }

  bool copy(Ends& ends, int from) {
    if (!ends.sockets[from]) return true;
    std::array<char, 8192> bytes{};
    const ssize_t count = ::recv(ends.sockets[from].get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count <= 0) return count < 0 && errno == EAGAIN;
    overheard_.append(bytes.data(), count);
    ends.carried += count;
    if (ends.carried > budget_) return ++breaks_, false;
    return !ends.sockets[1] ||
           ::send(ends.sockets[1 - from].get(), bytes.data(), count, MSG_NOSIGNAL) == count;
  }

  FileDescriptor listener_{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "open a socket"};
  int port_ = 0;
  int target_;
  std::atomic<size_t> budget_ = SIZE_MAX;
  std::atomic<int> breaks_ = 0;
  std::mutex mutex_;
  std::list<Ends> ends_;
  std::string overheard_;
  std::jthread thread_;
};

class Streams : public JobTest {
 protected:
  std::unique_ptr<Hub> open(const std::string& token = kJobToken) const {
    return Hub::open({.listen = loopback(0), .token = token, .tls = tls});
  }
  std::unique_ptr<Line> dial(const std::string& addresses, const std::string& token = kJobToken,
                             Seconds patience = Seconds(60)) const {
    return Line::dial(
        {[=] { return launcher::Contact{.addresses = addresses, .token = token}; }, patience, tls});
  }

  // Adds the texts of the output that has come, and returns the stream that it came on.
  static int collect(Hub& hub, std::vector<std::string>& texts) {
    int stream = -1;
    for (Hub::Arrival& arrival : hub.take()) {
      const auto* output = std::get_if<launcher::Output>(std::get_if<launcher::Upward>(&arrival.content));
      if (output == nullptr) continue;
      texts.push_back(output->text);
      stream = arrival.stream;
    }
    return stream;
  }
  static int stream_that_says(Hub& hub, Line& line, const std::string& text) {
    line.send(launcher::Output{.text = text});
    std::vector<std::string> texts;
    int stream = -1;
    EXPECT_TRUE(eventually([&] { return (stream = collect(hub, texts)) >= 0; }));
    EXPECT_EQ(texts, std::vector{text});
    return stream;
  }
  static std::string hangup_of(Line& line) {
    std::vector<Line::Arrival> arrivals;
    EXPECT_TRUE(eventually([&] { return !(arrivals = line.take()).empty(); }));
    return std::get<launcher::Hangup>(arrivals.at(0)).reason;
  }

  void expect_impostors_to_get_nothing() {
    const std::unique_ptr<Hub> impostor = open("another token, of 32 letters or more");
    Relay mute;
    const std::unique_ptr<Hub> hub = open();
    // The real address leads nowhere until the others have had their turn.
    Relay late;
    const auto line = dial(mute.address() + "," + loopback(impostor->port()) + "," + late.address());
    line->send(launcher::Query{});
    ASSERT_TRUE(eventually([&] { return !mute.overheard().empty() && !late.overheard().empty(); }));
    for (int stream = 0; stream < 4; ++stream) impostor->send(stream, launcher::Start{.command = {"true"}});
    late.redirect(hub->port());
    stream_that_says(*hub, *line, "for the coordinator alone");
    EXPECT_TRUE(impostor->take().empty());
    EXPECT_TRUE(line->take().empty());

    EXPECT_THAT(hangup_of(*dial(loopback(hub->port()), "a guess at the token, 32 letters", Seconds(1))),
                HasSubstr("another token"));
    EXPECT_TRUE(hub->take().empty());
  }

  std::string tls;
};

TEST_F(Streams, ACoordinatorThatIsTooBusyForItsHandshakesIsWaitedFor) {
  const std::unique_ptr<Hub> hub = open();
  Relay busy;
  const auto line = dial(busy.address(), kJobToken, Seconds(0.3));
  let_pass(Seconds(1.5));
  EXPECT_TRUE(line->take().empty());
  busy.redirect(hub->port(), false);
  stream_that_says(*hub, *line, "at last");
}

TEST_F(Streams, NothingIsLostOrDoubledWhenConnectionsBreak) {
  const std::unique_ptr<Hub> hub = open();
  Relay relay(hub->port());
  const std::unique_ptr<Line> line = dial(relay.address());
  const int stream = stream_that_says(*hub, *line, "first");
  relay.break_after(150'000);
  std::vector<std::string> sent;
  for (int number = 0; number < 2000; ++number) {
    sent.push_back(std::to_string(number) + std::string(200, '.'));
    line->send(launcher::Output{.text = sent.back()});
    hub->send(stream, launcher::Refusal{sent.back()});
  }
  std::vector<std::string> up;
  std::vector<std::string> down;
  EXPECT_TRUE(eventually([&] {
    collect(*hub, up);
    for (Line::Arrival& arrival : line->take())
      down.push_back(std::get<launcher::Refusal>(std::get<launcher::Downward>(arrival)).reason);
    if (relay.breaks() >= 5) relay.break_after(SIZE_MAX);
    return up.size() >= sent.size() && down.size() >= sent.size();
  }));
  EXPECT_GE(relay.breaks(), 2);
  EXPECT_TRUE(up == sent && down == sent);
  EXPECT_TRUE(line->close(Seconds(60)));
}

TEST_F(Streams, NeitherTokenNorMessagesCanBeOverheard) {
  for (const std::string token : {kJobToken, "a short one"}) {
    const std::unique_ptr<Hub> hub = open(token);
    Relay relay(hub->port());
    stream_that_says(*hub, *dial(relay.address(), token), "the ranks' output");
    const std::string overheard = relay.overheard();
    ASSERT_GT(overheard.size(), 100U);
    EXPECT_EQ(overheard.front(), '\x16');  // a TLS handshake
    EXPECT_EQ(count_of(overheard, token) + count_of(overheard, "the ranks' output"), 0);
  }
}

TEST_F(Streams, ImpostorsThatAnswerFirstGetNothingAndHoldNothingUp) { expect_impostors_to_get_nothing(); }

TEST_F(Streams, NorDoThoseWithTheSitesCertificate) {
  tls = make_certificates();
  expect_impostors_to_get_nothing();
}

TEST_F(Streams, AJobThatStartsAgainAtTheSameAddressIsAnotherJob) {
  const std::unique_ptr<Hub> first = open();
  const std::unique_ptr<Hub> second = open();
  Relay relay(first->port());
  const std::unique_ptr<Line> line = dial(relay.address());
  stream_that_says(*first, *line, "hello");
  relay.redirect(second->port());
  EXPECT_EQ(hangup_of(*line), "it has ended");
  EXPECT_TRUE(second->take().empty());
}

}  // namespace
}  // namespace weft::testing
