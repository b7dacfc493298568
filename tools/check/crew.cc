#include "tools/check/crew.h"

#include <future>

#include "support/codec.h"

namespace weft::checking {
namespace {

using std::chrono_literals::operator""ms;

constexpr Seconds kHeartbeat{0.5};
constexpr Seconds kSilence{6};
constexpr Seconds kSilenceForEachRank{0.005};  // thousands connect to rank 0 at once
constexpr Seconds kGoodbye{2};
constexpr size_t kPieceBytes = 64 * kKiB;

// One without tasks is the dismissal.
struct Order {
  uint32_t round = 0;
  std::vector<Task> tasks;
  Crew::Addresses addresses;

  WEFT_FIELDS(Order, round, tasks, addresses)
};

// One without outcomes is a heartbeat.
using Answer = std::vector<Outcome>;

void file_answer(const Answer& answer, const std::vector<size_t>& places, std::vector<Outcome>& outcomes) {
  for (size_t task = 0; task < places.size(); ++task) outcomes[places[task]] = answer.at(task);
}

std::future<Answer> carry_out(Worker& worker, Order order) {
  return std::async(std::launch::async,
                    [&worker, order = std::move(order)] { return worker.run(order.round, order.tasks); });
}

}  // namespace

Crew::Crew(std::unique_ptr<NetworkLinks> links, int size, Worker& worker,
           std::shared_ptr<Addresses> addresses)
    : links_(std::move(links)), size_(size), worker_(worker), addresses_(std::move(addresses)) {}

// Each piece starts with whether it is the last.
void Crew::send(int rank, std::string_view message) {
  for (size_t at = 0; at < message.size(); at += kPieceBytes)
    contacts_[rank].outbox.push_back(char{at + kPieceBytes >= message.size()} +
                                     std::string(message.substr(at, kPieceBytes)));
}

std::optional<std::string> Crew::receive(int rank) {
  Link& link = links_->link(rank, 0);
  std::string& partial = contacts_[rank].partial;
  for (std::span<const std::byte> piece; !(piece = link.peek()).empty();) {
    const bool is_last = piece.front() != std::byte{0};
    partial.append(reinterpret_cast<const char*>(piece.data()) + 1, piece.size() - 1);
    link.release();
    if (is_last) return std::exchange(partial, {});
  }
  return std::nullopt;
}

void Crew::pump(std::chrono::microseconds nap) {
  for (auto& [rank, contact] : contacts_) {
    for (; !contact.outbox.empty(); contact.outbox.pop_front()) {
      Link& link = links_->link(rank, 0);
      std::byte* const room = link.reserve(contact.outbox.front().size());
      if (room == nullptr) break;
      contact.outbox.front().copy(reinterpret_cast<char*>(room), kPieceBytes + 1);
      link.send();
    }
  }
  links_->wait(nap);
  links_->progress();
  while (const std::optional<NetworkEvent> event = links_->next_event())
    contacts_[event->peer].end = event->text.empty() ? "it has left" : event->text;
}

std::vector<Outcome> Crew::run(const std::vector<Task>& tasks) {
  std::map<int, std::vector<size_t>> places;
  for (size_t index = 0; index < tasks.size(); ++index) places[tasks[index].rank].push_back(index);
  ++round_;
  std::future<Answer> own;
  for (const auto& [rank, its] : places) {
    Order order{round_};
    for (const size_t index : its) {
      const Task& task = order.tasks.emplace_back(tasks[index]);
      if (task.probe <= Probe::echo) order.addresses[task.peer] = addresses_->at(task.peer);
    }
    if (rank == 0) {
      own = carry_out(worker_, order);
    } else if (contacts_[rank].end.empty()) {
      send(rank, encoded(order));
    }
  }
  std::vector<Outcome> outcomes(tasks.size());
  const auto own_places = places.extract(0);
  collect(std::move(places), outcomes);
  if (own_places) file_answer(own.get(), own_places.mapped(), outcomes);
  return outcomes;
}

void Crew::collect(std::map<int, std::vector<size_t>> awaited, std::vector<Outcome>& outcomes) {
  const Seconds limit = kSilence + size_ * kSilenceForEachRank;
  std::map<int, Deadline> silences;
  const auto settle = [&](const auto& entry) {
    const auto& [rank, places] = entry;
    Deadline& silence = silences.try_emplace(rank, limit).first->second;
    std::string& end = contacts_[rank].end;
    for (; end.empty(); silence = Deadline(limit)) {
      const std::optional<std::string> message = receive(rank);
      if (!message) break;
      if (const auto answer = decoded<Answer>(*message); !answer.empty()) {
        file_answer(answer, places, outcomes);
        return true;
      }
    }
    if (end.empty() && silence.expired()) end = fmt::format("no word from it for {:.0f} s", limit.count());
    if (end.empty()) return false;
    for (const size_t place : places) outcomes[place] = {{}, {}, end, true};
    return true;
  };
  while (!awaited.empty()) {
    pump(20ms);
    worker_.tend_links();
    std::erase_if(awaited, settle);
  }
}

void Crew::dismiss() {
  if (!links_) return;
  for (int rank = 1; rank < size_; ++rank) send(rank, encoded(Order{}));
  pump(0ms);
  links_->close(kGoodbye);
}

std::string Crew::work_on(const std::string& order) {
  auto given = decoded<Order>(order);
  addresses_->merge(given.addresses);
  std::future<Answer> answer = carry_out(worker_, std::move(given));
  while (answer.wait_for(kHeartbeat) != std::future_status::ready) {
    send(0, encoded(Answer{}));
    pump(0ms);
  }
  return encoded(answer.get());
}

void Crew::serve(Seconds patience) {
  for (Deadline silence(patience);;) {
    if (const std::optional<std::string> order = receive(0)) {
      if (decoded<Order>(*order).tasks.empty()) break;
      send(0, work_on(*order));
      silence = Deadline(patience);
    } else if (!contacts_[0].end.empty() || silence.expired()) {
      fail(ErrorCode::peer_lost, "lost rank 0, which leads the check: {}",
           silence.expired() ? "no word from it within WEFT_TIMEOUT" : contacts_[0].end);
    }
    pump(20ms);
    worker_.tend_links();
  }
  links_->close(kGoodbye);
}

}  // namespace weft::checking
