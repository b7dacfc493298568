// A rendezvous as the ranks other than 0 see it.
#include <poll.h>

#include <thread>

#include "runtime/bootstrap/rendezvous/wire.h"
#include "support/socket/local_socket.h"
#include "support/socket/stream_socket.h"
#include "support/socket/tcp.h"

namespace weft {
namespace {

using network::LinkKey;

// For TCP's first repeat of a SYN. A handshake gets as long at first, and more each time, since rank 0 may
// have thousands to make.
constexpr Seconds kDialLimit{1.2};
// For a rank 0 that is known to have listened, and now turns every call away.
constexpr Seconds kRefusalLimit{5};
constexpr Seconds kReportMargin{2};
// Thousands of ranks may be polling one store.
constexpr Seconds kLongestPollPause{0.25};

class Guest final : public Bootstrap {
 public:
  Guest(std::unique_ptr<Noticeboard> board, int rank, int size)
      : Bootstrap(rank, size), board_(std::move(board)) {}

 private:
  std::string carry(const std::string& entry, Seconds timeout, const Answerer& /*answer*/) override {
    Deadline deadline(timeout);
    if (!root_) root_ = std::make_unique<StreamSocket>(find_root(deadline));
    say(control::Entry{.rank = rank(), .size = size(), .bytes = entry}, timeout);
    try {
      return await_answer(deadline);
    } catch (const Failure& failure) {
      say(control::Verdict::of(0, failure), Seconds(0));
      throw;
    }
  }

  // If rank 0 has gone, its last words can still be read.
  void say(const rendezvous_wire::ToRoot& message, Seconds limit) const try {
    root_->write(rendezvous_wire::framed(message), limit);
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch)
  }

  std::string await_answer(Deadline& deadline) const {
    Absentees absent;
    for (Deadline report(Seconds(0));; check_start_up_deadline(deadline, absent, size())) {
      throw_if_aborted();
      while (root_->await(POLLIN, Seconds(0))) {
        auto message = decoded<rendezvous_wire::FromRoot>(read_frame(deadline.limit()));
        if (auto* const answer = std::get_if<std::string>(&message)) return std::move(*answer);
        if (const auto* const verdict = std::get_if<control::Verdict>(&message)) throw verdict->failure();
        auto& news = std::get<rendezvous_wire::Report>(message);
        absent = std::move(news.absent);
        report = Deadline(Seconds(news.seconds_to_next) + kReportMargin);
      }
      if (report.expired()) absent = {{0}, 1};
    }
  }

  std::string read_frame(Seconds limit) const try {
    return root_->read(decoded<size_t>(root_->read(sizeof(size_t), limit)), limit);
  } catch (const Failure& failure) {
    if (failure.code() == ErrorCode::timeout) throw;
    throw Failure(ErrorCode::peer_lost, "rank 0 left during start-up; look at its own output for the cause",
                  0);
  }

  StreamSocket find_root(Deadline& deadline) {
    Absentees absent{{0}, 1};
    for (std::optional<Deadline> refusals;; check_start_up_deadline(deadline, absent, size())) {
      throw_if_aborted();
      if (const std::string text = board_->read(deadline.limit()); !text.empty()) {
        const auto record = decoded<Noticeboard::Record>(text);
        const Deadline dialling(kDialLimit);
        if (std::optional<StreamSocket> root = dial(record, dialling, deadline)) return *std::move(root);
        const std::string account = fmt::format(
            "nothing that holds the job's key answers at its addresses ({}). Check UCX_NET_DEVICES, and that "
            "WEFT_TOKEN is the same",
            record.addresses());
        absent.remark = "or it cannot be reached: " + account;
        if (!refusals || dialling.expired() || board_->may_be_stale()) refusals.emplace(kRefusalLimit);
        if (refusals->expired())
          throw Failure(ErrorCode::peer_lost,
                        "rank 0 has given up start-up, or cannot be reached: " + account, 0);
      }
      std::this_thread::sleep_for(std::clamp(deadline.waited() / 8, Seconds(1e-4), kLongestPollPause));
    }
  }

  std::optional<StreamSocket> dial(const Noticeboard::Record& record, const Deadline& dialling,
                                   const Deadline& start_up) try {
    const LinkKey key = rendezvous_wire::key_of(record);
    const auto greet = [&](FileDescriptor connection) {
      const Deadline deadline(std::min(handshake_limit_, start_up.limit() - start_up.waited()));
      std::optional<StreamSocket> root = shake_hands(std::move(connection), key, deadline);
      if (deadline.expired()) handshake_limit_ *= 2;
      return root;
    };
    if (FileDescriptor local = connect_local_stream(rendezvous_wire::local_name(key)))
      return greet(std::move(local));
    for (Dialler dialler(record.addresses()); !dialler.is_over() && !dialling.expired();) {
      for (Dialler::Answer& answer : dialler.take(Seconds(0.02))) {
        if (!answer.socket) continue;
        if (auto root = greet(std::move(answer.socket))) return root;
      }
    }
    return std::nullopt;
  } catch (const Failure& failure) {
    board_->post_excuse({record.secret, rank(), failure.code(), {failure.what()}});
    throw;
  }

  static std::optional<StreamSocket> shake_hands(FileDescriptor connection, const LinkKey& key,
                                                 const Deadline& deadline) try {
    StreamSocket socket(std::move(connection), "rank 0");
    const auto challenge =
        decoded<network::Challenge>(socket.read(sizeof(network::Challenge), deadline.limit()));
    const network::Response response = key.respond_to(challenge);
    socket.write(encoded(response), deadline.limit());
    const auto proof = decoded<network::Proof>(socket.read(sizeof(network::Proof), deadline.limit()));
    if (!key.is_proof(proof, LinkKey::Role::listener, challenge, response)) return std::nullopt;
    return socket;
  } catch (const Failure&) {
    return std::nullopt;
  }

  std::unique_ptr<Noticeboard> board_;
  std::unique_ptr<StreamSocket> root_;
  Seconds handshake_limit_ = kDialLimit;
};

}  // namespace

std::unique_ptr<Bootstrap> rendezvous_wire::make_guest(std::unique_ptr<Noticeboard> board, int rank,
                                                       int size) {
  return std::make_unique<Guest>(std::move(board), rank, size);
}

}  // namespace weft
