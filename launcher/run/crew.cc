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
      std::ranges::find_if(hosts_, [&](const JobHost& each) { return printable(each.name) == hello.host; });
  if (host == hosts_.end() || !arrivals_.try_emplace(host->name, Arrival{stream, hello.free_port}).second) {
    fail(ErrorCode::system, "{} has started a supervisor that was not asked for, on {}",
         options_.starter.command.front(), hello.host);
  }
  host_of_[stream] = host->name;
  if (!hello.nvlink_domain.empty()) host->nvlink_domain = hello.nvlink_domain;
  if (const std::vector<std::string_view> path = split(hello.switches, ".");
      host->switches.empty() && !path.empty()) {
    host->switches.assign(path.begin(), path.end() - 1);
  }
}

std::vector<std::string> Crew::absent() const {
  std::vector<std::string> names;
  for (const JobHost& host : hosts_) {
    if (!arrivals_.contains(host.name)) names.push_back(host.name);
  }
  return names;
}

const std::string* Crew::host_of(int stream) const {
  const auto found = host_of_.find(stream);
  return found == host_of_.end() ? nullptr : &found->second;
}

size_t Crew::ranks_on(const std::string& host) const {
  return std::ranges::find(hosts_, host, &JobHost::name)->ranks;
}

void Crew::start(Start common) {
  order_hosts(hosts_);
  int size = 0;
  for (const JobHost& host : hosts_) size += host.ranks;
  Environment environment = shared_settings();
  for (const char* name : {kSizeVariable, "WORLD_SIZE", "ROLE_WORLD_SIZE"})
    environment.set(name, std::to_string(size));
  environment.set("GROUP_WORLD_SIZE", std::to_string(hosts_.size()));
  environment.set("MASTER_ADDR", options_.starter.is_local ? "127.0.0.1" : hosts_.front().name);
  environment.set("MASTER_PORT", std::to_string(arrivals_.at(hosts_.front().name).free_port));
  for (const std::string& entry : options_.environment) environment.set(entry);
  for (size_t index = 0; index < hosts_.size(); ++index) {
    environment.set("GROUP_RANK", std::to_string(index));
    environment.set("LOCAL_WORLD_SIZE", std::to_string(hosts_[index].ranks));
    common.environment = environment.entries();
    common.ranks = hosts_[index].ranks;
    hub_.send(arrivals_.at(hosts_[index].name).stream, common);
    common.first_rank += common.ranks;
  }
}

void Crew::signal(int number) const {
  for (const auto& [stream, host] : host_of_) hub_.send(stream, Signal{number});
}

}  // namespace weft::launcher
