#include "launcher/agent/agent.h"

#include <sys/socket.h>

#include <algorithm>

#include "control/settings.h"
#include "launcher/process_state.h"
#include "support/codec.h"
#include "support/socket/large_message.h"
#include "topology/discover/processors.h"

namespace weft::launcher {
namespace {

using Condition = Process::Condition;
using std::chrono_literals::operator""ms;

constexpr auto kRound = 100ms;
// From a process's closing its sockets to its exit status. Giving back GPU memory comes in between.
constexpr Seconds kLimbo{0.4};
// A frozen process looks asleep from outside, but its watchdog stands still.
constexpr Seconds kFrozenAfter{3};

std::shared_ptr<const Message> large_message_of(const control::FromAgent& message) {
  return std::make_shared<Message>(wrap_large(encoded(message)));
}

int pid_of(const LocalSocket& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  ::getsockopt(socket.fd(), SOL_SOCKET, SO_PEERCRED, &peer, &length);
  return peer.pid;
}

}  // namespace

std::string agent_host_name() {
  const std::string& id = process_settings().host_id;
  return id.empty() ? this_host_name() : id;
}

Agent::Agent(LocalListener listener, std::string host, Hooks hooks)
    : listener_(std::move(listener)), host_(std::move(host)), hooks_(std::move(hooks)) {}

std::vector<int> Agent::fds() const {
  std::vector<int> fds{listener_.fd()};
  for (const Client& client : clients_) fds.push_back(client.socket.fd());
  return fds;
}

std::chrono::milliseconds Agent::patience() const {
  const auto to_next_second = std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::seconds(second_sampled_ + 1) - std::chrono::nanoseconds(now_ns()));
  return survey_ ? 5ms : std::clamp(to_next_second, 1ms, kRound);
}

void Agent::advance() {
  // Those that have gone come first: a newcomer may be the next program of the same rank.
  clients_.remove_if([&](Client& client) { return !read_from(client); });
  while (LocalSocket socket = listener_.accept()) clients_.push_back({std::move(socket)});
  for (auto& [id, watched] : watched_) {
    if (watched.limbo && watched.limbo->expired()) report_end(watched);
  }
  if (survey_) answer_survey();
  for (Client& client : clients_) post(client);
  if (round_.expired()) look_round();
  sample_usage();
}

// On the whole second, so that hosts whose clocks agree see the same calls in a period.
void Agent::sample_usage() {
  const int64_t second = now_ns() / 1'000'000'000;
  if (std::exchange(second_sampled_, second) == second) return;
  for (auto& [id, watched] : watched_) {
    for (auto& [key, rank] : watched.ranks) rank.sample_usage();
  }
  nics_.sample();
}

void Agent::look_round() {
  const Seconds passed = std::exchange(round_, Deadline(kRound)).waited();
  bool stalled = false;
  for (auto& [id, watched] : watched_) {
    for (auto& [key, rank] : watched.ranks) {
      stalled |= rank.stall_is_due();
      if (const std::string gpu = rank.gpu(); !gpu.empty()) xids_.errors_of(gpu);
    }
    if (watched.shrinks.empty() || process_state(watched.process.pid).is_stopped) continue;
    for (auto& [request, left] : watched.shrinks) left -= passed;
    std::erase_if(watched.shrinks, [&, process = id](auto shrink) {
      shrink.first.timeout_seconds = 0;
      if (shrink.second <= Seconds(0)) hooks_.send(Relayed{process, shrink.first});
      return shrink.second <= Seconds(0);
    });
  }
  if (stalled) hooks_.send(Stalled{});
}

void Agent::post(Client& client, std::shared_ptr<const Message> wrapped) {
  if (wrapped) client.unsent.push_back(std::move(wrapped));
  for (; !client.unsent.empty(); client.unsent.pop_front()) {
    const Message& next = *client.unsent.front();
    if (client.socket.send(next.bytes, next.file.get()) == LocalSocket::Result::later) return;
  }
}

bool Agent::read_from(Client& client) {
  try {
    Message message;
    LocalSocket::Result result{};
    while ((result = client.socket.receive(message)) == LocalSocket::Result::ok) {
      auto content = decoded<control::ToAgent>(unwrap_large(message));
      if (client.process >= 0) {
        serve(watched_.at(client.process), std::move(content), message.file);
      } else {
        attach(client, std::get<control::Attach>(content));
      }
    }
    if (result == LocalSocket::Result::later) return true;
  } catch (const std::exception&) {
    post(client, large_message_of(control::Detached{current_failure().what()}));
  }
  if (client.process < 0) return false;
  Watched& watched = watched_.at(client.process);
  watched.client = nullptr;
  if (watched.is_child && watched.process.status == Process::kNoStatus) {
    watched.limbo.emplace(kLimbo);
  } else {
    report_end(watched);
  }
  return false;
}

void Agent::attach(Client& client, const control::Attach& attach) {
  if (attach.version != control::kProtocolVersion)
    fail(ErrorCode::unsupported, "the agent is of another version of Weft");
  if (detached_) fail(ErrorCode::system, "{}", *detached_);
  const std::string job = hooks_.admit(attach);
  Watched& watched = watched_[attach.process];
  if (watched.client != nullptr) {
    fail(ErrorCode::invalid_argument, "process {} has joined the job as rank {} already", watched.process.pid,
         attach.process);
  }
  if (watched.limbo) report_end(watched);
  client.process = attach.process;
  watched.client = &client;
  watched.process = {.id = attach.process,
                     .pid = pid_of(client.socket),
                     .host = host_,
                     .status = watched.process.status,
                     .seen_ns = now_ns(),
                     .generation = watched.process.generation};
  hooks_.send(Report{.processes = {watched.process}});
  post(client, large_message_of(control::Attached{job}));
}

void Agent::serve(Watched& watched, control::ToAgent message, const FileDescriptor& file) {
  const int id = watched.process.id;
  std::visit(Match{
                 [&](control::Open& open) {
                   const auto entry =
                       watched.ranks.try_emplace({open.communicator, open.rank}, id, open, file).first;
                   hooks_.send(Report{.members = {read(entry->second, 1)}});
                 },
                 [&](control::Close& close) {
                   auto entry = watched.ranks.extract({close.communicator, close.rank});
                   if (entry.empty()) return;
                   watched.process.active_ns =
                       std::max(watched.process.active_ns, entry.mapped().active_ns());
                   Member member = read(entry.mapped(), control::kCallsShown);
                   member.destroyed = true;
                   hooks_.send(Report{.members = {std::move(member)}});
                 },
                 [&](control::Request& request) { relay(watched, std::move(request)); },
                 [&](control::Stack& stack) { watched.process.stack = std::move(stack.text); },
                 [&](NetworkTraffic& traffic) { nics_.hear(id, std::move(traffic)); },
                 [](control::Attach&) {},
             },
             message);
}

void Agent::relay(Watched& watched, control::Request request) {
  if (const auto* shrink = std::get_if<control::Shrink>(&request))
    watched.shrinks.emplace_back(*shrink, Seconds(shrink->timeout_seconds));
  const auto* silence = std::get_if<control::Silence>(&request);
  // It would be stale by the time that it arrived.
  if (const std::optional<Outage> outage = silence ? hooks_.outage() : std::nullopt) {
    if (!silence->is_broken && outage->length() >= process_settings().host_timeout) fail_ranks_cut_off();
    return;
  }
  hooks_.send(Relayed{watched.process.id, std::move(request)});
}

void Agent::handle(Downward message) {
  if (auto* delivery = std::get_if<Delivery>(&message)) deliver(std::move(*delivery));
  if (const auto* refusal = std::get_if<Refusal>(&message)) lose_coordinator(refusal->reason);
  if (const auto* survey = std::get_if<Survey>(&message)) {
    survey_ = *survey;
    survey_patience_ = Deadline(kLimbo);
  }
}

void Agent::deliver(Delivery delivery) {
  const auto* verdict = std::get_if<control::Verdict>(&delivery.news);
  const auto* survivors = std::get_if<control::Survivors>(&delivery.news);
  const std::shared_ptr<const Message> wrapped = large_message_of(delivery.news);
  for (const int process : delivery.processes) {
    const auto found = watched_.find(process);
    if (found == watched_.end()) continue;
    for (auto& [key, rank] : found->second.ranks) {
      if (verdict != nullptr && key.first == verdict->communicator) rank.note_verdict();
    }
    std::erase_if(found->second.shrinks, [&](const auto& shrink) {
      return survivors != nullptr && shrink.first.communicator == survivors->communicator &&
             shrink.first.rank == survivors->rank;
    });
    if (found->second.client != nullptr) post(*found->second.client, wrapped);
  }
}

void Agent::note_start(int process, int pid, int generation) {
  Watched& watched = watched_[process];
  watched.is_child = true;
  watched.process = {.id = process, .pid = pid, .host = host_, .seen_ns = now_ns(), .generation = generation};
  hooks_.send(Report{.processes = {watched.process}});
}

void Agent::note_exit(int process, const std::string& ending, int status) {
  // Its last words, such as the destruction of its communicators, come before its end.
  clients_.remove_if([&](Client& client) { return client.process == process && !read_from(client); });
  Watched& watched = watched_.at(process);
  watched.process.ending = ending;
  watched.process.status = status;
  report_end(watched);
}

void Agent::report_end(Watched& watched) {
  look_at(watched);
  watched.process.condition = Condition::ended;
  watched.limbo.reset();
  watched.shrinks.clear();
  Report report{.processes = {watched.process}};
  for (auto& [key, rank] : std::exchange(watched.ranks, {}))
    report.members.push_back(read(rank, control::kCallsShown));
  hooks_.send(report);
}

void Agent::answer_survey() {
  const auto is_leaving = [](const auto& entry) {
    const Watched& watched = entry.second;
    return watched.limbo || (!watched.process.is_gone() && process_state(watched.process.pid).is_exiting);
  };
  if (!survey_patience_.expired() && std::ranges::any_of(watched_, is_leaving)) return;
  const Survey survey = std::exchange(survey_, std::nullopt).value_or(Survey{});
  Report report{.survey = survey.number, .nics = nics_.report()};
  for (auto& [id, watched] : watched_) {
    if (watched.process.is_gone()) continue;
    look_at(watched);
    report.processes.push_back(watched.process);
    for (auto& [key, rank] : watched.ranks) report.members.push_back(read(rank, survey.calls));
  }
  hooks_.send(report);
}

void Agent::look_at(Watched& watched) const {
  Process& process = watched.process;
  if (process.is_gone()) return;
  const ProcessState state = process_state(process.pid);
  Clock::time_point heartbeat{};
  for (const auto& [key, rank] : watched.ranks) {
    heartbeat = std::max(heartbeat, rank.heartbeat());
    process.active_ns = std::max(process.active_ns, rank.active_ns());
  }
  const bool frozen =
      !watched.ranks.empty() && !state.is_running && time_awake_since(heartbeat) > kFrozenAfter;
  process.condition = state.is_stopped || frozen ? Condition::stopped : Condition::running;
  process.seen_ns = now_ns();
}

Member Agent::read(WatchedRank& rank, int calls) {
  Member member = rank.read(calls);
  if (!member.gpu.empty()) member.xids = xids_.errors_of(member.gpu);
  return member;
}

void Agent::fail_ranks_cut_off() {
  if (detached_) return;
  is_cut_off_ = true;
  std::map<uint64_t, int> ranks_elsewhere;
  for (auto& [id, watched] : watched_) {
    for (auto& [key, rank] : watched.ranks)
      --ranks_elsewhere.try_emplace(key.first, rank.read(1).size).first->second;
  }
  const std::string text = fmt::format(
      "host {} has reached neither the job's coordinator nor a peer on another host for {:g} s "
      "(WEFT_HOST_TIMEOUT), so it is cut off or they are down. Check those hosts, and the network between "
      "them",
      host_, process_settings().host_timeout.count());
  for (const auto& [communicator, count] : ranks_elsewhere) {
    if (count == 0) continue;
    const auto wrapped = large_message_of(control::Verdict{communicator, ErrorCode::peer_lost, text});
    for (Client& client : clients_) post(client, wrapped);
  }
  lose_coordinator("it is unreachable");
}

void Agent::lose_coordinator(const std::string& reason) {
  if (detached_) return;
  detached_ = fmt::format("the agent on {} has no coordinator: {}", host_, reason);
  for (Client& client : clients_) post(client, large_message_of(control::Detached{*detached_}));
}

}  // namespace weft::launcher
