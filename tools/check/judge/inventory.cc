// Judges which hosts and NICs there are, against a saved run.
#include "tools/check/judge/inventory.h"

#include "support/text.h"
#include "tools/check/judge/judge.h"
#include "topology/host_list.h"
#include "topology/model/commonest.h"
#include "transport/network/network_links.h"

namespace weft::checking {
namespace {

const NicSlot* find_nic(const HostSlot& host, const std::string& name) {
  const auto found = std::ranges::find(host.nics, name, &NicSlot::name);
  return found == host.nics.end() ? nullptr : &*found;
}

std::optional<int> usual_mtu(const Rail& rail) {
  std::map<int, int> tally;
  for (const Rail::End& end : rail.ends) {
    if (end.mtu) ++tally[*end.mtu];
  }
  return tally.empty() ? std::nullopt : std::optional(commonest(tally).first);
}

class InventoryJudge {
 public:
  InventoryJudge(const Layout& layout, const Standards& standards, Verdict& verdict)
      : layout_(layout), standards_(standards), verdict_(verdict) {}

  // A job with fewer hosts has left them out on purpose. One of the same size has got others in their place.
  void judge_hosts() const {
    const std::vector<std::string> absent = absent_hosts(layout_, standards_);
    if (absent.empty() || absent.size() == standards_.saved_hosts.size() ||
        layout_.hosts.size() < standards_.saved_hosts.size())
      return;
    verdict_.findings.push_back(
        {.kind = "missing-host",
         .message = fmt::format("{} of the saved run did not take part, although this job has as many hosts",
                                brief_host_list(absent)),
         .absent_hosts = absent});
  }

  void judge_nics() const {
    std::map<std::string, std::vector<int>> vanished;
    std::map<std::string, size_t> owners;
    for (int host = 0; host < layout_.host_count(); ++host) {
      for (const auto& [nic, unused] : saved_host(layout_.hosts[host], standards_).nics) {
        ++owners[nic];
        if (has_vanished(layout_.hosts[host], nic, standards_)) vanished[nic].push_back(host);
      }
    }
    for (const auto& [nic, hosts] : vanished) {
      if (hosts.size() > 1 && hosts.size() == owners[nic]) {
        verdict_.findings.push_back(
            {.kind = "missing-rail",
             .device = nic,
             .message = fmt::format("{} was in the saved run, and is gone or down on all {} hosts. Check its "
                                    "switches, and the hosts' driver",
                                    nic, hosts.size())});
      } else {
        for (const int host : hosts) report_vanished(host, nic);
      }
    }
  }

  // A host alone can send to nobody, but its ports tell what they were negotiated at.
  void judge_ports() const {
    if (layout_.host_count() != 1) return;
    const Standards::SavedHost& saved = saved_host(layout_.hosts.front(), standards_);
    for (const NicSlot& nic : layout_.hosts.front().nics) {
      const double slow = 1 - standards_.tolerance;
      Expected expected{nic.is_rail ? standards_.gbit_per_s.value_or(0) : 0, "you expect", slow};
      if (saved.nics.contains(nic.name))
        expected.consider({saved.nics.at(nic.name).value_or(0), "the saved run had", slow});
      const double rate = nic.port_gbit_per_s.value_or(INFINITY);
      if (!nic.is_up || !is_allowed(nic.name) || rate >= expected.limit()) continue;
      verdict_.findings.push_back(
          {"slow-nic",
           {},
           {0},
           nic.name,
           "both",
           rate,
           expected.value,
           "Gbit/s",
           fmt::format("the port of {} on {} runs at {} Gbit/s, where {} {}. Check its cable and switch port",
                       nic.name, layout_.hosts.front().name, rounded(rate), expected.source,
                       rounded(expected.value))});
    }
  }

  void judge_mtus(const Rail& rail) const {
    const int usual = usual_mtu(rail).value_or(0);
    for (const int host : hosts_with_odd_mtu(rail)) {
      const Rail::End& end = rail.ends[host];
      verdict_.findings.push_back(
          {"mtu-mismatch",
           {end.rank},
           {host},
           end.device,
           "",
           end.mtu,
           usual,
           "bytes",
           fmt::format(
               "{} on {} has an MTU of {}, where {} {}. Set one MTU on all hosts and switches of a rail",
               end.device, layout_.hosts[host].name, end.mtu.value_or(0),
               layout_.host_count() == 2 ? "the other host has" : "most hosts have", usual)});
    }
  }

 private:
  void report_vanished(int host, const std::string& nic) const {
    const HostSlot& slot = layout_.hosts[host];
    verdict_.findings.push_back(
        {.kind = "missing-nic",
         .hosts = {host},
         .device = nic,
         .message = fmt::format("{} on {} was in the saved run, and {}", nic, slot.name,
                                find_nic(slot, nic) != nullptr
                                    ? "is down. Check its cable and switch port"
                                    : "is gone or switched off. Check lspci, its driver and dmesg")});
  }

  const Layout& layout_;
  const Standards& standards_;
  Verdict& verdict_;
};

}  // namespace

const Standards::SavedHost& saved_host(const HostSlot& host, const Standards& standards) {
  static const Standards::SavedHost none;
  const auto found = standards.saved_hosts.find(host.name);
  return found == standards.saved_hosts.end() ? none : found->second;
}

// An RDMA device is named with its port.
bool is_allowed(const std::string& nic) {
  return NetworkLinks::user_allows(nic, nic.find(':') != std::string::npos);
}

bool has_vanished(const HostSlot& host, const std::string& nic, const Standards& standards) {
  const NicSlot* const slot = find_nic(host, nic);
  return (slot == nullptr || !slot->is_up) && saved_host(host, standards).nics.contains(nic) &&
         is_allowed(nic);
}

std::vector<int> hosts_with_odd_mtu(const Rail& rail) {
  const std::optional<int> usual = usual_mtu(rail);
  std::vector<int> hosts;
  for (int host = 0; host < std::ssize(rail.ends); ++host) {
    if (rail.ends[host].mtu && rail.ends[host].mtu != usual) hosts.push_back(host);
  }
  return hosts;
}

std::vector<std::string> absent_hosts(const Layout& layout, const Standards& standards) {
  std::set<std::string_view> present;
  for (const HostSlot& host : layout.hosts) present.insert(host.name);
  std::vector<std::string> names;
  for (const auto& [name, saved] : standards.saved_hosts) {
    if (!present.contains(name)) names.push_back(name);
  }
  return names;
}

void judge_inventory(const Layout& layout, const Measurements& measured, const Standards& standards,
                     Verdict& verdict) {
  const InventoryJudge judge(layout, standards, verdict);
  judge.judge_hosts();
  judge.judge_nics();
  judge.judge_ports();
  for (const Rail& rail : layout.rails) judge.judge_mtus(rail);
  for (int host = 0; host < layout.host_count(); ++host)
    judge_missing_gpus(layout, host, measured, standards, verdict);
}

}  // namespace weft::checking
