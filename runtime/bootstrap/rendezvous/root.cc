// Rank 0's side of a rendezvous. It holds a socket for each rank until start-up is over.
#include <algorithm>
#include <map>
#include <set>

#include "runtime/bootstrap/rendezvous/wire.h"
#include "support/random.h"
#include "support/socket/local_socket.h"
#include "support/socket/poller.h"
#include "support/socket/stream_socket.h"
#include "transport/network/tcp/listener.h"

namespace weft::rendezvous_wire {
namespace {

using network::LinkKey;

// A rank whose own deadline comes before rank 0's can then still say who is missing.
constexpr Seconds kReportPeriod{0.2};
constexpr Seconds kReportTimeForEachRank{1e-4};
constexpr Seconds kTimeForLatecomers{3};
// A start that keeps moving costs the store no look for an excuse.
constexpr Seconds kStallWorthALook{1};
// Beyond this many callers that have yet to prove themselves, the oldest is turned away.
constexpr size_t kMostStrangers = 1024;

class Root final : public Bootstrap {
 public:
  Root(std::unique_ptr<Noticeboard> board, int size) : Bootstrap(0, size), board_(std::move(board)) {}

 private:
  struct Caller {
    StreamSocket socket;
    network::Challenge challenge;
    std::string unread;
    int rank = kNoCulprit;
  };

  std::string carry(const std::string& entry, Seconds timeout, const Answerer& answer) override {
    try {
      if (!poller_) open(timeout);
      entries_.assign(size(), {});
      entries_[0] = entry;
      gather(timeout);
    } catch (const Failure& failure) {
      give_up(failure.culprit() == kNoCulprit && failure.is_shortage() ? located(failure, 0) : failure);
      throw;
    }
    // Whoever still reads this start's record must find nobody there.
    listeners_.clear();
    const Answers answers = answer(std::move(entries_));
    for (const auto& [id, caller] : callers_) {
      if (caller.rank != kNoCulprit) tell(caller, framed(FromRoot(answers.of(caller.rank))), timeout);
    }
    return answers.of(0);
  }

  static Failure located(const Failure& failure, int rank) {
    return {failure.code(), fmt::format("rank {}: {}", rank, failure.what()), rank};
  }

  void look_for_excuse() const {
    const std::optional<Noticeboard::Excuse> excuse = board_->read_excuse();
    if (excuse && excuse->secret.str() == secret_)
      throw located({excuse->code, excuse->text.str()}, excuse->rank);
  }

  void open(Seconds timeout) {
    if (size() > spare_descriptors(size()) / 2) raise_file_limit();
    poller_.emplace();
    Noticeboard::Record record{.secret = {secret_}};
    listeners_.push_back(
        listen_local_stream(local_name(*(key_ = std::make_unique<LinkKey>(key_of(record))))));
    if (interfaces_ = network::ip_interfaces({}); !interfaces_.empty()) {
      listeners_.push_back(network::listen_on(interfaces_));
      record.port = network::port_of(listeners_.back().get());
    }
    for (const network::Interface& one : interfaces_) {
      // Loopback leads no further than the local socket does.
      if (!one.is_loopback) record.add(one.address);
    }
    for (size_t index = 0; index < listeners_.size(); ++index) watch(listeners_[index].get(), index);
    next_caller_ = listeners_.size();
    board_->post(encoded(record), timeout);
  }

  void watch(int socket, uint64_t id) const {
    poller_->add(socket, {.events = EPOLLIN, .data = {.u64 = id}});
  }

  void gather(Seconds timeout) {
    Deadline deadline(timeout);
    missing_ = size() - 1;
    const Seconds period = kReportPeriod + size() * kReportTimeForEachRank;
    int reported = 0;
    for (Deadline look(period), report(period), stall(kStallWorthALook); missing_ > 0; serve()) {
      throw_if_aborted();
      if (!look.expired() && !deadline.expired()) continue;
      look = Deadline(period);
      Absentees absent;
      for (int rank = 0; rank < size(); ++rank) {
        if (entries_[rank].empty()) absent.add(rank);
      }
      check_start_up_deadline(deadline, absent, size());
      if (absent.count != reported) {
        stall = Deadline(stall.limit());
      } else if (stall.expired() && proved_ < size() - 1) {
        look_for_excuse();
        stall = Deadline(2 * stall.limit());
      }
      if (std::exchange(reported, absent.count) == absent.count && !report.expired()) continue;
      // Ever further apart, or they would fill the socket of a rank that is stopped.
      report = Deadline(std::max(period, deadline.waited() / 8));
      tell_all(Report{absent, (report.limit() + period).count()});
    }
  }

  // Those that come a moment later would find nobody, and take rank 0 for the culprit.
  void give_up(const Failure& failure) noexcept try {
    last_words_ = framed(FromRoot(control::Verdict::of(0, failure)));
    for (const auto& [id, caller] : callers_) {
      if (!strangers_.contains(id)) tell(caller, last_words_, Seconds(0));
    }
    if (failure.code() != ErrorCode::peer_lost) return;
    for (const Deadline linger(kTimeForLatecomers); proved_ < size() - 1 && !linger.expired();) serve();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the others then see only that rank 0 has gone
  }

  void serve() {
    std::array<epoll_event, 256> room{};
    for (const epoll_event& event : poller_->wait(room, std::chrono::milliseconds(20))) {
      const uint64_t id = event.data.u64;
      if (id < listeners_.size()) {
        accept_from(listeners_[id]);
      } else if (callers_.contains(id) && !read(id)) {
        drop(id);
      }
    }
  }

  void accept_from(const FileDescriptor& listener) {
    FileDescriptor socket(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket && (errno == EMFILE || errno == ENFILE)) fail_errno("accept a connection from each rank");
    if (!socket || (&listener != &listeners_.front() && !network::came_through(socket.get(), interfaces_)))
      return;
    if (strangers_.size() == kMostStrangers) drop(*strangers_.begin());
    const uint64_t id = next_caller_++;
    watch(socket.get(), id);
    strangers_.insert(id);
    const Caller& caller =
        callers_.emplace(id, Caller{{std::move(socket), "a rank"}, {0, {random_number(), random_number()}}})
            .first->second;
    tell(caller, encoded(caller.challenge), Seconds(0));
  }

  void drop(uint64_t id) {
    const Caller& caller = callers_.at(id);
    if (caller.rank != kNoCulprit && last_words_.empty()) {
      throw Failure(
          ErrorCode::peer_lost,
          fmt::format("rank {} left during start-up; look at its own output for the cause", caller.rank),
          caller.rank);
    }
    poller_->remove(caller.socket.fd());
    callers_.erase(id);
    strangers_.erase(id);
  }

  // False if the caller has gone, or has failed to prove itself.
  bool read(uint64_t id) {
    Caller& caller = callers_.at(id);
    const bool is_stranger = strangers_.contains(id);
    std::array<char, 16384> part;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const size_t wanted = is_stranger ? sizeof(network::Response) - caller.unread.size() : part.size();
    const ssize_t count = ::recv(caller.socket.fd(), part.data(), wanted, MSG_DONTWAIT);
    if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
    caller.unread.append(part.data(), count);
    if (!is_stranger) {
      while (last_words_.empty() && take_message(caller)) {
      }
    } else if (caller.unread.size() == sizeof(network::Response)) {
      const auto response = decoded<network::Response>(std::exchange(caller.unread, {}));
      if (!key_->is_proof(response.proof, LinkKey::Role::dialler, caller.challenge, response)) return false;
      strangers_.erase(id);
      tell(caller, encoded(key_->proof(LinkKey::Role::listener, caller.challenge, response)) + last_words_,
           Seconds(0));
      ++proved_;
    }
    return true;
  }

  bool take_message(Caller& caller) {
    std::string_view rest = caller.unread;
    if (rest.size() < sizeof(size_t) || rest.size() - sizeof(size_t) < decoded<size_t>(rest)) return false;
    std::string frame;
    decode(rest, frame);
    caller.unread = std::string(rest);
    auto message = decoded<ToRoot>(frame);
    if (const auto* const verdict = std::get_if<control::Verdict>(&message)) throw verdict->failure();
    auto& entry = std::get<control::Entry>(message);
    const bool fits = entry.size == size() && entry.rank > 0 && entry.rank < size();
    if (!fits || !entries_[entry.rank].empty()) {
      throw Failure(
          ErrorCode::invalid_argument,
          fits ? fmt::format("two processes claim rank {}. Give each communicator its own name", entry.rank)
               : fmt::format("rank {} counts {} ranks, and rank 0 counts {}", entry.rank, entry.size, size()),
          entry.rank);
    }
    caller.rank = entry.rank;
    entries_[entry.rank] = std::move(entry.bytes);
    --missing_;
    return true;
  }

  // One that has gone shows when it is read.
  static void tell(const Caller& caller, std::string_view bytes, Seconds limit) try {
    caller.socket.write(bytes, limit);
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch)
  }

  void tell_all(const FromRoot& message) const {
    const std::string frame = framed(message);
    for (const auto& [id, caller] : callers_) {
      if (caller.rank != kNoCulprit) tell(caller, frame, Seconds(0));
    }
  }

  std::unique_ptr<Noticeboard> board_;
  std::string secret_ = random_text(2);
  std::unique_ptr<LinkKey> key_;
  std::optional<Poller> poller_;
  std::vector<network::Interface> interfaces_;
  std::vector<FileDescriptor> listeners_;  // the local one first
  uint64_t next_caller_ = 0;               // the listeners have the first ids
  std::map<uint64_t, Caller> callers_;
  std::set<uint64_t> strangers_;
  std::vector<std::string> entries_;
  int missing_ = 0;
  int proved_ = 0;
  std::string last_words_;  // once it has given up
};

}  // namespace

std::unique_ptr<Bootstrap> make_root(std::unique_ptr<Noticeboard> board, int size) {
  return std::make_unique<Root>(std::move(board), size);
}

}  // namespace weft::rendezvous_wire
