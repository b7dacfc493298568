// Doubts whatever --expect or the baseline speaks of, but this run cannot hold to it. A gate must not pass
// because it had nothing to compare.
#include "support/text.h"
#include "tools/check/judge/inventory.h"
#include "tools/check/judge/judge.h"

namespace weft::checking {
namespace {

class CoverageJudge {
 public:
  CoverageJudge(const Layout& layout, const Standards& standards, Verdict& verdict)
      : layout_(layout), standards_(standards), verdict_(verdict) {}

  // Its figures would make the fault the standard.
  void doubt_faulty_baseline() const {
    std::set<std::string> kinds;
    for (const auto& [host, kind] : standards_.saved_faults) {
      if (host.empty() || std::ranges::count(layout_.hosts, host, &HostSlot::name) > 0) kinds.insert(kind);
    }
    if (!kinds.empty())
      doubt(fmt::format("the saved run had faults itself ({}); save a new one from a run that has none",
                        join(std::vector(kinds.begin(), kinds.end()), ", ")));
  }

  void doubt_unsaved_parts() const {
    std::vector<int> unknown;
    std::map<std::vector<std::string>, std::vector<int>> by_devices;
    for (int host = 0; host < layout_.host_count(); ++host) {
      if (!standards_.saved_hosts.contains(layout_.hosts[host].name)) {
        unknown.push_back(host);
      } else if (const std::vector<std::string> devices = unsaved_devices(host); !devices.empty()) {
        by_devices[devices].push_back(host);
      }
    }
    if (!unknown.empty()) doubt("the saved run has nothing on " + host_names(layout_, unknown));
    for (const auto& [devices, hosts] : by_devices)
      doubt(fmt::format("the saved run has no rate for {} on {}", join(devices, ", "),
                        host_names(layout_, hosts)));
  }

  void doubt_untested_nccl() const {
    const auto is_all_reduce = [](const auto& entry) {
      return entry.first.second.starts_with(figure_name(Probe::nccl_all_reduce));
    };
    if (!layout_.has_nccl && std::ranges::any_of(standards_.saved_figures, is_all_reduce))
      doubt("the saved run tested NCCL, which cannot be loaded now");
  }

  void doubt_unmeasured_nics() const {
    std::map<std::string, std::vector<int>> unmeasured;
    for (int host = 0; host < layout_.host_count(); ++host) {
      const HostSlot& slot = layout_.hosts[host];
      for (const NicSlot& nic : slot.nics) {
        const auto is_end = [&](const Rail& rail) { return rail.ends[host].device == nic.name; };
        const bool is_stated =
            (standards_.gbit_per_s && nic.is_rail) || saved_host(slot, standards_).nics.contains(nic.name);
        if (is_stated && nic.is_up && is_allowed(nic.name) && std::ranges::none_of(layout_.rails, is_end))
          unmeasured[nic.name].push_back(host);
      }
    }
    for (const auto& [nic, hosts] : unmeasured)
      doubt(fmt::format("{} on {} was not measured, because it is not on a rail that most hosts have", nic,
                        host_names(layout_, hosts)));
  }

  // A host alone has only its ports' rates to show for --expect.
  void doubt_silent_ports() const {
    const HostSlot& slot = layout_.hosts.front();
    bool has_rail = false;
    for (const NicSlot& nic : slot.nics) {
      if (!nic.is_rail || !is_allowed(nic.name)) continue;
      has_rail = true;
      if ((!nic.is_up || !nic.port_gbit_per_s) && !has_vanished(slot, nic.name, standards_))
        doubt(fmt::format(
            "{} on {} cannot be held to --expect: {}", nic.name, slot.name,
            nic.is_up ? "its port states no rate, and it takes a second host to measure one" : "it is down"));
    }
    if (!has_rail) doubt(slot.name + " has no NIC to hold to --expect");
  }

 private:
  void doubt(std::string message) const { verdict_.doubts.push_back({std::move(message), true}); }

  std::vector<std::string> unsaved_devices(int host) const {
    const HostSlot& slot = layout_.hosts[host];
    std::vector<std::string> names;
    for (const Rail& rail : layout_.rails) {
      const Rail::End& end = rail.ends[host];
      if (rail.from_gpu || standards_.gbit_per_s || !end.fault.empty()) continue;
      const auto saved = standards_.saved_ends.find({slot.name, end.device});
      if (saved == standards_.saved_ends.end() || saved->second.send == 0 || saved->second.receive == 0)
        names.push_back(end.device.empty() ? rail.name : end.device);
    }
    for (const GpuSlot& gpu : slot.gpus) {
      if (!standards_.saved_figures.contains(
              {slot.name, figure_key(figure_name(Probe::gpu_memory), gpu.name)}))
        names.push_back(gpu.name);
    }
    return names;
  }

  const Layout& layout_;
  const Standards& standards_;
  Verdict& verdict_;
};

}  // namespace

void judge_coverage(const Layout& layout, const Standards& standards, Verdict& verdict) {
  const CoverageJudge judge(layout, standards, verdict);
  if (standards.has_baseline) {
    judge.doubt_faulty_baseline();
    judge.doubt_unsaved_parts();
    judge.doubt_untested_nccl();
  }
  if (layout.host_count() > 1) {
    judge.doubt_unmeasured_nics();
  } else if (standards.gbit_per_s) {
    judge.doubt_silent_ports();
  }
}

}  // namespace weft::checking
