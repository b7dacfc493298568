#include "tools/topo/live.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include "runtime/bootstrap/bootstrap.h"
#include "support/text.h"
#include "topology/discover/discover.h"
#include "topology/discover/processors.h"
#include "topology/discover/sysfs.h"
#include "topology/host_list.h"
#include "topology/json.h"
#include "topology/probe/probe.h"
#include "topology/read/assumption_notes.h"
#include "topology/read/merge.h"

namespace weft::tools {
namespace {

// The card of a rank that has nothing to add.
constexpr std::string_view kNothing = "-";

// Two hosts can have one name, and a host's containers different ones, so the kernel's boot id tells hosts
// apart.
std::string host_key(const Settings& settings) {
  const std::string boot = sysfs::read("/proc/sys/kernel/random/boot_id");
  return join({settings.host_id, boot.empty() ? this_host_name() : boot}, " ");
}

std::string visible_devices() {
  const char* setting = std::getenv("CUDA_VISIBLE_DEVICES");
  return setting != nullptr ? setting : "all";
}

// What the first exchange tells.
struct Card {
  std::string host;
  std::string name;
  std::string visible_devices;

  WEFT_FIELDS(Card, host, name, visible_devices)
};

// A host's.
struct Role {
  int leader = 0;    // the one rank of it that looks
  std::string name;  // unique in the job
  bool gpus_differ = false;

  WEFT_FIELDS(Role, leader, name, gpus_differ)
};

Bootstrap::Answers find_roles(const std::vector<std::string>& entries) {
  Bootstrap::Answers answers;
  std::vector<Role> roles;
  std::map<std::string, int> role_of_host;
  std::set<std::string> names;
  for (int rank = 0; rank < std::ssize(entries); ++rank) {
    const auto card = decoded<Card>(entries[rank]);
    const auto [host, is_new] = role_of_host.try_emplace(card.host, static_cast<int>(roles.size()));
    if (is_new)
      roles.push_back(
          {rank, names.insert(card.name).second ? card.name : fmt::format("{}-rank{}", card.name, rank)});
    Role& role = roles[host->second];
    role.gpus_differ |= card.visible_devices != decoded<Card>(entries[role.leader]).visible_devices;
    answers.text_of_rank.push_back(host->second);
  }
  for (const Role& role : roles) answers.texts.push_back(encoded(role));
  return answers;
}

Inventory look(const Role& role, bool find_switches) {
  std::vector<Inventory> parts{discover_host(role.gpus_differ ? GpuScope::all : GpuScope::visible)};
  parts.front().hosts.front().name = role.name;
  if (role.gpus_differ)
    parts.front().notes.emplace_back("CUDA_VISIBLE_DEVICES differs among a host's ranks, so it is ignored");
  if (find_switches) parts.push_back(ask_lldpd(parts.front().hosts.front()));
  return merge(std::move(parts));
}

// A note that only some hosts made says which.
void attribute_notes(std::vector<Inventory>& views) {
  std::map<std::string, std::vector<std::string>> hosts_by_note;
  for (Inventory& view : views) {
    for (std::string& note : std::exchange(view.notes, {}))
      hosts_by_note[note].push_back(view.hosts.front().name);
  }
  for (const auto& [note, hosts] : hosts_by_note) {
    views.front().notes.push_back(
        hosts.size() == views.size() ? note : fmt::format("{}: {}", brief_host_list(hosts), note));
  }
}

}  // namespace

ClusterView discover_cluster(Bootstrap& job, bool find_switches) {
  const Settings& settings = process_settings();
  const std::string name = settings.host_id.empty() ? this_host_name() : settings.host_id;
  const Card card{host_key(settings), printable(name), visible_devices()};
  const auto role = decoded<Role>(job.exchange(encoded(card), settings.timeout, find_roles));

  const bool sends = role.leader == job.rank() && job.rank() != 0;
  std::vector<std::string> cards;
  job.exchange(sends ? to_json(Topology(look(role, find_switches))) : std::string(kNothing), settings.timeout,
               [&](std::vector<std::string> entries) {
                 cards = std::move(entries);
                 return Bootstrap::Answers::to_all({});
               });
  if (job.rank() != 0) return {std::nullopt, role.leader, role.name};

  std::vector<Inventory> views{look(role, find_switches)};
  for (const std::string& view : cards) {
    if (view != kNothing) views.push_back(from_json(view));
  }
  attribute_notes(views);
  // One sweep sees the whole subnet, and many at once would load its switches.
  if (find_switches) views.push_back(sweep_infiniband());
  return {Topology(merge(std::move(views))), role.leader, role.name};
}

std::optional<Topology> discover_cluster(bool find_switches) {
  std::optional<Topology> topology =
      discover_cluster(*launcher_bootstrap(process_settings()), find_switches).topology;
  if (!topology) return std::nullopt;
  return note_assumptions(std::move(*topology));
}

}  // namespace weft::tools
