#include "control/wording.h"

#include "support/text.h"

namespace weft::control {
namespace {

// A verdict must fit the status page.
constexpr size_t kMostNamed = 4;

class Wording {
 public:
  Wording(const Finding& finding, const Names& names) : finding_(finding), names_(names) {}

  std::string text() const {
    if (!finding_.text.empty()) return finding_.text;
    const std::string who = list(finding_.processes);
    const std::string wait = fmt::format("{:.3g} s", static_cast<double>(finding_.at.waited_ns) / 1e9);
    const std::string call = describe(finding_.at);
    const std::string& detail = finding_.detail;
    const auto verb = [&](const char* one, const char* many) {
      return finding_.processes.size() == 1 ? one : many;
    };
    const auto departure = [&](std::string_view usual) {
      return fmt::format("{} {} before {} completed {}. Look at {} own output for the cause", who,
                         detail.empty() ? usual : detail, verb("it", "they"), without_comma(call),
                         verb("its", "their"));
    };

    switch (finding_.cause) {
      case Cause::mismatch:
        return fmt::format("mismatch in {}: {}", without_comma(call),
                           finding_.disputes.empty() ? parties() : disputes());
      case Cause::deadlock: return deadlock();
      case Cause::unreachable:
        return fmt::format("{} cannot be reached, and with it {} of {}. Check that host and its network",
                           detail, who, names_.communicator(finding_.at.communicator));
      case Cause::silent:
        return fmt::format(
            "the agent on {} does not answer, so nothing is known of {}, needed in {}. Check that host",
            detail, who, without_comma(call));
      case Cause::unanswered:
        return fmt::format("{} does not answer: it is stopped, or its host or link is down; {} has waited {}",
                           who, call, wait);
      case Cause::died: return departure("died or exited");
      case Cause::aborted: return departure("called weft_abort");
      case Cause::destroyed: return departure("destroyed the communicator");
      case Cause::stopped:
        return fmt::format("{} {} stopped (by a signal, a debugger or a frozen cgroup); {} has waited {}",
                           who, verb("is", "are"), call, wait);
      case Cause::stream:
        return fmt::format("{} enqueued {} but {} not reached it, after {}. Look at the work ahead of it",
                           who, call, verb("its CUDA stream has", "their CUDA streams have"), wait);
      case Cause::late:
        return fmt::format(
            "{} {} not entered {} after {}. Look at what holds it up, or raise WEFT_TIMEOUT{}", who,
            verb("is alive but has", "are alive but have"), call, wait,
            detail.empty() ? "" : fmt::format(". {} was last seen in {}", verb("It", "The first"), detail));
      case Cause::link:
        return fmt::format(
            "{} cannot be reached from {}, though both run and have waited in {} for {}. Check the network "
            "between those two hosts{}",
            names_.process(finding_.processes.at(0)), names_.process(finding_.processes.at(1)), call, wait,
            detail.empty() ? "" : ": " + detail);
      case Cause::reported:
      case Cause::stuck: break;
    }
    return fmt::format(
        "no rank is known to be missing from {} but it has not moved for {}. Check the links between the "
        "ranks",
        call, wait);
  }

 private:
  std::string list(const std::vector<int>& processes) const {
    std::vector<std::string> named;
    for (size_t at = 0; at < std::min(processes.size(), kMostNamed); ++at)
      named.push_back(names_.process(processes[at]));
    const size_t more = processes.size() - named.size();
    return join(named, ", ") + (more > 0 ? fmt::format(" and {} more", more) : "");
  }

  // "host call 7, all_reduce(count=4, int32, sum), of communicator 'rows',"
  std::string describe(const Wait& wait) const {
    const std::string communicator = names_.communicator(wait.communicator);
    if (wait.peer >= 0) {
      return fmt::format("{}a {}{} of {}, in {},", finding_.cause == Cause::mismatch ? "" : "its side of ",
                         wait.is_cuda_transfer ? "CUDA " : "", name_of(wait.side),
                         with_label(wait.what, wait.label), communicator);
    }
    std::string call =
        fmt::format("{} {} {}", name_of(wait.side), wait.is_replay ? "graph replay" : "call", wait.sequence);
    if (wait.sequence == 0)
      call = wait.side == Side::cuda ? "a CUDA call" : wait.what.empty() ? "the next call" : "a call";
    return fmt::format("{}{} of {},", call,
                       wait.what.empty() ? "" : ", " + with_label(wait.what, wait.label) + ",", communicator);
  }

  static std::string without_comma(std::string text) { return text.erase(text.size() - 1); }

  std::string parties() const {
    const std::vector<Party>& parties = finding_.parties;
    std::string text;
    for (size_t odd = 1; odd < std::min(parties.size(), kMostNamed); ++odd)
      text += fmt::format("{} {}, ", list(parties[odd].processes),
                          with_label(parties[odd].deed, parties[odd].label));
    const Party& most = parties.front();
    return fmt::format(
        "{}but {} {}. Every rank must make the same calls{} in the same order", text,
        finding_.is_tie()
            ? list(most.processes)
            : fmt::format("{}{} other ranks", finding_.is_sample ? "at least " : "", most.processes.size()),
        with_label(most.deed, most.label),
        finding_.at.side == Side::cuda ? ", and capture and launch the same graphs," : "");
  }

  std::string disputes() const {
    std::vector<std::string> named;
    for (const Finding::Dispute& dispute : finding_.disputes) {
      if (named.size() == kMostNamed) break;
      named.push_back(fmt::format("{} sent {} elements, but {} expects {} elements",
                                  names_.process(dispute.sender), dispute.sent,
                                  names_.process(dispute.receiver), dispute.expected));
    }
    return fmt::format("{}. Check the counts and types of {}", join(named, "; "),
                       finding_.processes.empty() ? "these ranks" : list(finding_.processes));
  }

  std::string deadlock() const {
    const std::vector<Finding::Step>& cycle = finding_.cycle;
    std::string text = fmt::format("deadlock: {} waits for ", describe(cycle.front().wait));
    for (size_t step = 0; step < cycle.size(); ++step) {
      text += names_.process(cycle[step].process);
      if (step + 1 == cycle.size()) break;
      if (step + 1 == kMostNamed) {
        return text + fmt::format(", and so on through {} more. Make these calls in one order on all ranks",
                                  cycle.size() - kMostNamed);
      }
      text += fmt::format(", which is in {} and waits for ", describe(cycle[step + 1].wait));
    }
    return text + ", which is in the first. Make these calls in one order on all ranks";
  }

  const Finding& finding_;
  const Names& names_;
};

}  // namespace

std::string word(const Finding& finding, const Names& names) { return Wording(finding, names).text(); }

std::string with_timeout_name(std::string text, std::string_view name) {
  constexpr std::string_view kVariable = "WEFT_TIMEOUT";
  const size_t at = text.find(kVariable);
  return name.empty() || at == std::string::npos ? text : text.replace(at, kVariable.size(), name);
}

std::string with_label(const std::string& what, const std::string& label) {
  return label.empty() ? what : what + " " + label;
}

std::string_view name_of(Cause cause) {
  constexpr std::array kNames{"mismatch", "unreachable", "died",       "reported", "stopped",
                              "aborted",  "destroyed",   "deadlock",   "stream",   "late",
                              "silent",   "link",        "unanswered", "stuck"};
  return kNames.at(static_cast<size_t>(cause));
}

std::string_view name_of(Side side) {
  constexpr std::array kNames{"host", "CUDA", "send", "receive"};
  return kNames.at(static_cast<size_t>(side));
}

std::string describe_communicator(uint64_t id, std::string_view name) {
  return name.empty() ? fmt::format("communicator {:08x}", id >> 32) : fmt::format("communicator '{}'", name);
}

}  // namespace weft::control
