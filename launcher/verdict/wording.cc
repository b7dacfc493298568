#include "launcher/verdict/wording.h"

#include <algorithm>
#include <array>
#include <set>

#include "support/text.h"
#include "topology/host_list.h"

namespace weft::launcher {
namespace {

// A verdict must fit the status page.
constexpr size_t kMostNamed = 4;

const Member* find_member(const JobView& job, uint64_t communicator, int process) {
  const auto group = job.groups.find(communicator);
  if (group == job.groups.end()) return nullptr;
  for (const auto& [rank, member] : group->second.members) {
    if (member.process == process) return &member;
  }
  return nullptr;
}

class Wording {
 public:
  // Without `audience`, processes go by their ranks in the job.
  Wording(const JobView& job, const Finding& finding, std::optional<uint64_t> audience)
      : job_(job), finding_(finding), audience_(audience) {}

  std::string text() const {
    if (!finding_.text.empty()) return finding_.text;
    const std::string who = names(finding_.processes);
    const std::string wait = fmt::format("{:.3g} s", seconds_of(finding_.at.waited_ns).count());
    const std::string call = describe(finding_.at);
    const auto verb = [&](const char* one, const char* many) {
      return finding_.processes.size() == 1 ? one : many;
    };
    switch (finding_.cause) {
      case Cause::mismatch: return mismatch();
      case Cause::deadlock: return deadlock();
      case Cause::unreachable:
        return fmt::format("{} cannot be reached, and with it {} of {}. Check that host and its network",
                           hosts(), who, describe_communicator(job_, finding_.at.communicator));
      case Cause::silent:
        return fmt::format(
            "the agent on {} does not answer, so nothing is known of {}, needed in {}. Check that host",
            hosts(), who, call);
      case Cause::died: return departure(who, ending());
      case Cause::aborted: return departure(who, "called weft_abort");
      case Cause::destroyed: return departure(who, "destroyed the communicator");
      case Cause::stopped:
        return fmt::format("{} {} stopped (by a signal, a debugger or a frozen cgroup); {} has waited {}",
                           who, verb("is", "are"), call, wait);
      case Cause::stream:
        return fmt::format("{} enqueued {} but {} not reached it, after {}. Look at the work ahead of it",
                           who, call, verb("its CUDA stream has", "their CUDA streams have"), wait);
      case Cause::late:
        return fmt::format("{} {} not entered {} after {}. Look at what holds it up, or raise WEFT_TIMEOUT",
                           who, verb("is alive but has", "are alive but have"), call, wait);
      case Cause::link:
        return fmt::format(
            "{} cannot be reached from {}, though both run and have waited in {} for {}. Check the network "
            "between those two hosts",
            name(finding_.processes.at(0)), name(finding_.processes.at(1)), call, wait);
      case Cause::reported:
      case Cause::stuck: break;
    }
    return fmt::format(
        "every rank has entered {} but it has not moved for {}. Check the links between the hosts", call,
        wait);
  }

 private:
  std::string name(int id) const {
    const Process& process = job_.processes.at(id);
    const Member* known = audience_ ? find_member(job_, *audience_, id) : nullptr;
    const Member* there = find_member(job_, finding_.at.communicator, id);
    std::string details = fmt::format("pid {} on {}", process.pid, process.host);
    if (known && known->rank != id) details = fmt::format("the job's process {}, {}", id, details);
    if (there && !there->gpu.empty()) details += ", " + describe_gpu(*there);
    return fmt::format("{}rank {} ({})", audience_ && !known ? "the job's " : "", known ? known->rank : id,
                       details);
  }

  std::string names(const std::vector<int>& processes) const {
    std::vector<std::string> named;
    for (size_t at = 0; at < std::min(processes.size(), kMostNamed); ++at)
      named.push_back(name(processes[at]));
    const size_t more = processes.size() - named.size();
    return join(named, ", ") + (more > 0 ? fmt::format(" and {} more", more) : "");
  }

  std::string hosts() const {
    std::set<std::string> hosts;
    for (const int process : finding_.processes) hosts.insert(job_.processes.at(process).host);
    return "host " + brief_host_list({hosts.begin(), hosts.end()});
  }

  // "host call 7, all_reduce(count=4, int32, sum), of communicator 'rows',"
  std::string describe(const Wait& wait) const {
    const std::string communicator = describe_communicator(job_, wait.communicator);
    if (wait.sequence == 0) return fmt::format("the next call of {},", communicator);
    if (wait.peer >= 0) {
      return fmt::format("its side of a {} of {}, in {},", name_of(wait.side), wait.what, communicator);
    }
    if (wait.what.empty() && wait.side == Side::cuda) return fmt::format("a CUDA call of {},", communicator);
    return fmt::format("{} call {}, {}of {},", name_of(wait.side), wait.sequence,
                       wait.what.empty() ? "" : wait.what + ", ", communicator);
  }

  static std::string without_comma(std::string text) { return text.erase(text.size() - 1); }

  std::string ending() const {
    const std::string& first = job_.processes.at(finding_.processes.front()).ending;
    const bool alike = std::ranges::all_of(finding_.processes,
                                           [&](int id) { return job_.processes.at(id).ending == first; });
    if (first.empty() || !alike) return "died or exited";
    return finding_.processes.size() == 1 ? first : "each " + first;
  }

  std::string departure(const std::string& who, const std::string& how) const {
    return fmt::format("{} {} before it completed {}. Look at its own output for the cause", who, how,
                       without_comma(describe(finding_.at)));
  }

  std::string mismatch() const {
    const std::vector<Finding::Party>& parties = finding_.parties;
    std::string text =
        fmt::format("mismatch in {} call {}: in {}, ", name_of(finding_.at.side), finding_.at.sequence,
                    describe_communicator(job_, finding_.at.communicator));
    for (size_t odd = 1; odd < std::min<size_t>(parties.size(), 3); ++odd) {
      text += fmt::format("{} called {}, ", names(parties[odd].processes), parties[odd].what);
    }
    const std::vector<int>& most = parties.front().processes;
    return text + fmt::format("but {} called {}. Every rank must make the same calls in the same order",
                              most.size() > parties[1].processes.size()
                                  ? fmt::format("{} other ranks", most.size())
                                  : names(most),
                              parties.front().what);
  }

  std::string deadlock() const {
    const std::vector<Finding::Step>& cycle = finding_.cycle;
    std::string text = fmt::format("deadlock: {} waits for ", describe(cycle.front().wait));
    for (size_t step = 0; step < cycle.size(); ++step) {
      text += name(cycle[step].process);
      if (step + 1 == cycle.size()) break;
      if (step + 1 == kMostNamed) {
        return text + fmt::format(", and so on through {} more. Make these calls in one order on all ranks",
                                  cycle.size() - kMostNamed);
      }
      text += fmt::format(", which is in {} and waits for ", describe(cycle[step + 1].wait));
    }
    return text + ", which is in the first. Make these calls in one order on all ranks";
  }

  const JobView& job_;
  const Finding& finding_;
  std::optional<uint64_t> audience_;
};

// Nothing tells which side of this mismatch is wrong.
bool is_tie(const Finding& finding) {
  return finding.parties.size() > 1 &&
         finding.parties[0].processes.size() == finding.parties[1].processes.size();
}

ErrorCode code_of(Cause cause) {
  if (cause == Cause::mismatch) return ErrorCode::mismatch;
  if (cause == Cause::link) return ErrorCode::peer_lost;
  return cause <= Cause::destroyed && cause != Cause::stopped ? ErrorCode::peer_lost : ErrorCode::timeout;
}

}  // namespace

std::string_view name_of(Cause cause) {
  constexpr std::array kNames{"mismatch", "unreachable", "died",     "reported", "stopped",
                              "aborted",  "destroyed",   "deadlock", "stream",   "late",
                              "silent",   "link",        "stuck"};
  return kNames.at(static_cast<size_t>(cause));
}

std::string_view name_of(Side side) {
  constexpr std::array kNames{"host", "CUDA", "send", "receive"};
  return kNames.at(static_cast<size_t>(side));
}

std::string describe_communicator(const JobView& job, uint64_t communicator) {
  const auto group = job.groups.find(communicator);
  if (group != job.groups.end() && !group->second.name.empty())
    return fmt::format("communicator '{}'", group->second.name);
  return fmt::format("communicator {:08x}", communicator >> 32);
}

std::string describe_gpu(const Member& member) {
  if (member.gpu.empty()) return "";
  return "GPU " + member.gpu + (member.xids.empty() ? "" : ", which has had " + member.xids);
}

control::Verdict word_verdict(const JobView& job, const Finding& finding, uint64_t communicator) {
  const Member* culprit = finding.processes.empty() || is_tie(finding)
                              ? nullptr
                              : find_member(job, communicator, finding.processes.front());
  std::string text = Wording(job, finding, communicator).text();
  if (finding.at.communicator != communicator)
    text = "it waits for ranks that are held up elsewhere: " + text;
  return {communicator, code_of(finding.cause), std::move(text), culprit ? culprit->rank : kNoCulprit};
}

Judgement word_judgement(const JobView& job, const Finding& finding) {
  std::vector<int> processes = is_tie(finding) ? finding.parties[0].processes : std::vector<int>();
  processes.insert(processes.end(), finding.processes.begin(), finding.processes.end());
  return {std::string(name_of(finding.cause)), processes, Wording(job, finding, std::nullopt).text()};
}

}  // namespace weft::launcher
