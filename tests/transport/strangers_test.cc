// What a rank's listener does with those who do not hold the job's key.
#include <gmock/gmock.h>
#include <poll.h>
#include <unistd.h>

#include "tests/harness/process.h"
#include "tests/transport/rank.h"
#include "transport/network/messages/crc32c.h"
#include "transport/network/messages/message_pool.h"
#include "transport/network/routes/net_address.h"
#include "transport/network/tcp/handshake.h"

namespace weft::testing {
namespace {

using network::Challenge;
using network::LinkKey;
using network::Response;

class Strangers : public ::testing::Test {
 protected:
  Strangers() {
    stay_on_loopback();
    self.emplace(NetworkOptions{.rank = 0}, board);
    address = network::RankAddress::decode(self->network->address());
  }

  FileDescriptor call() const {
    network::SocketAddress target =
        address.endpoint.interfaces.front().address.with_port(address.endpoint.port);
    FileDescriptor client(::socket(target.get()->sa_family, SOCK_STREAM, 0), "make a socket");
    EXPECT_EQ(::connect(client.get(), target.get(), target.length), 0);
    return client;
  }

  static void say(const FileDescriptor& client, std::string_view words) {
    EXPECT_EQ(::write(client.get(), words.data(), words.size()), std::ssize(words));
  }

  // Empty if the listener hangs up first.
  std::string hear(const FileDescriptor& client, size_t bytes) {
    pollfd readable{client.get(), POLLIN};
    self->await([&] { return ::poll(&readable, 1, 0) > 0; });
    std::string words(bytes, '\0');
    words.resize(std::max<ssize_t>(::read(client.get(), words.data(), bytes), 0));
    return words;
  }

  // A hello, with sound checksums.
  std::string first_message() const {
    network::MessagePool pool;
    network::NetAddress other = address.endpoint;
    ++other.nonce;
    const network::MessageRef hello =
        pool.take(network::MessageKind::hello, encoded(network::Hello{.address = other, .my_session = 1}));
    network::Header header = hello->header;
    seal(header, *hello, true);
    return encoded(header) + std::string(hello->text());
  }

  Board board;
  std::optional<NetworkRank> self;
  network::RankAddress address;
};

TEST_F(Strangers, OnlyAProofOfTheKeyForThisVeryChallengeIsAnswered) {
  const LinkKey key(kLinkSecret);
  const auto answer_to = [&](const std::function<network::Proof(const Challenge&, const Response&)>& prove) {
    const FileDescriptor client = call();
    const auto challenge = decoded<Challenge>(hear(client, sizeof(Challenge)));
    Response response{key.id(), {1, 2}};
    response.proof = prove(challenge, response);
    say(client, encoded(response) + first_message());
    return hear(client, sizeof(network::Proof));
  };
  EXPECT_EQ(
      answer_to([](auto... parts) { return LinkKey("a guess").proof(LinkKey::Role::dialler, parts...); }),
      "");
  EXPECT_EQ(answer_to([&](auto... parts) { return key.proof(LinkKey::Role::listener, parts...); }), "");
  EXPECT_EQ(self->network->buffer_bytes(), 0) << "a stranger's message was read";

  network::Proof overheard{};
  EXPECT_NE(answer_to([&](auto... parts) { return overheard = key.proof(LinkKey::Role::dialler, parts...); }),
            "");
  self->await([&] { return self->network->buffer_bytes() > 0; });
  EXPECT_EQ(answer_to([&](auto...) { return overheard; }), "");
}

TEST_F(Strangers, ARankWithAnotherSecretGetsNothingThrough) {
  const auto other = NetworkLinks::open({.rank = 1});
  other->set_peers("another job's", [&](int) { return self->network->address(); });
  other->notify(0, "believe me");
  const Deadline listening(Seconds(0.3));
  self->await([&] { return other->progress(), listening.expired(); });
  EXPECT_FALSE(self->network->next_event());
  EXPECT_EQ(self->network->buffer_bytes(), 0);
}

TEST_F(Strangers, AListenerWithoutTheKeyIsSentNothing) {
  network::SocketAddress place = address.endpoint.interfaces.front().address.with_port(0);
  const FileDescriptor listener(::socket(place.get()->sa_family, SOCK_STREAM, 0), "make a socket");
  ASSERT_EQ(::bind(listener.get(), place.get(), place.length) | ::listen(listener.get(), 8) |
                ::getsockname(listener.get(), place.get(), &place.length),
            0);
  address.endpoint.port = place.port();
  board.post("1", address.encode());
  self->send(1, 100, 0);
  self->network->progress();
  const FileDescriptor impostor(::accept(listener.get(), nullptr, nullptr), "accept");
  say(impostor, encoded(Challenge{address.endpoint.id()}));
  say(impostor, encoded(decoded<Response>(hear(impostor, sizeof(Response))).proof));
  EXPECT_EQ(hear(impostor, 1), "");
}

TEST_F(Strangers, ACrowdOfThemLeavesTheJobUnaffected) {
  std::vector<FileDescriptor> lingering;
  for (int round = 0; round < 60; ++round) {
    for (const std::string& words : {std::string(200, 'x'), std::string("abc"), std::string()}) {
      for (const bool stays : {true, false}) {
        FileDescriptor client = call();
        say(client, words);
        if (stays) lingering.push_back(std::move(client));
      }
    }
  }
  Process peer(peer_command("send-and-leave", "network", 1, 2, board));
  for (int tag = 0; tag < Link::kDepth; ++tag) self->receive(1, Rank::kMaxBytes, tag);
  EXPECT_EQ(self->await_event().kind, NetworkEvent::Kind::left);
}

}  // namespace
}  // namespace weft::testing
