#include "launcher/run/crew.h"

#include <algorithm>

#include "control/settings.h"
#include "launcher/spawn.h"
#include "support/text.h"

namespace weft::launcher {
namespace {

// Settings shape plans, so every rank must have the same. WEFT_HOST_ID is each host's own.
Environment shared_settings() {
  Environment shared;
  const Environment own = Environment::inherited();
  for (const std::string& entry : own.entries()) {
    if (entry.starts_with("WEFT_")) shared.set(entry);
  }
  for (const char* name : {"WEFT_HOST_ID=", "WEFT_TOKEN=", "WEFT_COORDINATOR="}) shared.unset_prefix(name);
  return shared;
}

}  // namespace

void Crew::greet(int stream, const Hello& hello) {
  if (hello.version != control::kProtocolVersion)
    fail(ErrorCode::unsupported, "{} has another version of Weft", hello.host);
  const auto host =
      std::ranges::find_if(seats_, [&](const JobHost& each) { return printable(each.name) == hello.host; });
  if (host == seats_.end() || !arrivals_.try_emplace(host->name, stream).second) {
    fail(ErrorCode::system, "{} has started a supervisor that was not asked for, on {}",
         options_.starter.command.front(), hello.host);
  }
  seat_of_stream_[stream] = host - seats_.begin();
  free_ports_[host->name] = hello.free_port;
  if (!hello.nvlink_domain.empty()) host->nvlink_domain = hello.nvlink_domain;
  if (const std::vector<std::string_view> path = split(hello.switches, ".");
      host->switches.empty() && !path.empty()) {
    host->switches.assign(path.begin(), path.end() - 1);
  }
}

std::vector<std::string> Crew::absent() const {
  std::vector<std::string> names;
  for (const JobHost& host : seats_) {
    if (!arrivals_.contains(host.name)) names.push_back(host.name);
  }
  return names;
}

size_t Crew::seat_of_rank(int rank) const {
  return std::ranges::upper_bound(first_ranks_, rank) - first_ranks_.begin() - 1;
}

std::optional<size_t> Crew::seat_of_stream(int stream) const {
  const auto found = seat_of_stream_.find(stream);
  return found == seat_of_stream_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> Crew::stream_of(size_t seat) const {
  const std::optional<int> stream = stream_on(seats_[seat].name);
  return stream && seat_of_stream(*stream) == seat ? stream : std::nullopt;
}

std::optional<int> Crew::stream_on(const std::string& host) const {
  const auto found = arrivals_.find(host);
  return found == arrivals_.end() ? std::nullopt : std::optional(found->second);
}

void Crew::start(Start common) {
  common_ = std::move(common);
  order_hosts(seats_);
  master_port_ = free_ports_.at(seats_.front().name);
  first_ranks_ = {0};
  for (size_t seat = 0; seat < seats_.size(); ++seat) {
    seat_of_stream_[arrivals_.at(seats_[seat].name)] = seat;
    first_ranks_.push_back(first_ranks_.back() + seats_[seat].ranks);
  }
  for (size_t seat = 0; seat < seats_.size(); ++seat) give_orders(seat, false);
}

void Crew::give_orders(size_t seat, bool replaces) {
  Environment environment = shared_settings();
  for (const char* name : {kSizeVariable, "WORLD_SIZE", "ROLE_WORLD_SIZE"})
    environment.set(name, std::to_string(first_ranks_.back()));
  environment.set("GROUP_WORLD_SIZE", std::to_string(seats_.size()));
  environment.set("MASTER_ADDR", options_.starter.is_local ? "127.0.0.1" : seats_.front().name);
  environment.set("MASTER_PORT", std::to_string(master_port_));
  for (const std::string& entry : options_.environment) environment.set(entry);
  environment.set("GROUP_RANK", std::to_string(seat));
  environment.set("LOCAL_WORLD_SIZE", std::to_string(seats_[seat].ranks));

  Start orders = common_;
  orders.environment = environment.entries();
  orders.first_rank = first_ranks_[seat];
  orders.ranks = seats_[seat].ranks;
  orders.replaces = replaces;
  hub_.send(arrivals_.at(seats_[seat].name), orders);
}

void Crew::note_loss(int stream) {
  if (const auto seat = seat_of_stream_.extract(stream); !seat.empty())
    arrivals_.erase(seats_[seat.mapped()].name);
}

void Crew::reseat(size_t seat, const std::string& host, int stream) {
  seats_[seat].name = host;
  arrivals_[host] = stream;
  seat_of_stream_[stream] = seat;
  give_orders(seat, true);
}

void Crew::tell_all(const Downward& message) const {
  for (const auto& [stream, seat] : seat_of_stream_) hub_.send(stream, message);
}

}  // namespace weft::launcher
