#include "launcher/verdict/naming.h"

#include <algorithm>
#include <array>
#include <set>

#include "topology/host_list.h"

namespace weft::launcher {
namespace {

const Member* find_member(const JobView& job, uint64_t communicator, int process) {
  const auto group = job.groups.find(communicator);
  if (group == job.groups.end()) return nullptr;
  for (const auto& [rank, member] : group->second.members) {
    if (member.process == process) return &member;
  }
  return nullptr;
}

// Without `audience`, processes go by their ranks in the job.
std::string name_process(const JobView& job, const Finding& finding, std::optional<uint64_t> audience,
                         int id) {
  const Process& process = job.processes.at(id);
  const Member* known = audience ? find_member(job, *audience, id) : nullptr;
  const Member* there = find_member(job, finding.at.communicator, id);
  std::string details = fmt::format("pid {} on {}", process.pid, process.host);
  const int shown = known ? known->rank + known->global_offset : id;
  if (shown != id) details = fmt::format("the job's process {}, {}", id, details);
  if (there && !there->gpu.empty()) details += ", " + describe_gpu(*there);
  if (known && known->global_offset != 0)
    return fmt::format("global rank {} (number {} in its group, {})", shown, known->rank, details);
  return fmt::format("{}rank {} ({})", audience && !known ? "the job's " : "", shown, details);
}

std::string detail_of(const JobView& job, const Finding& finding) {
  if (finding.cause == Cause::link) return finding.detail;
  if (finding.cause == Cause::late && !finding.processes.empty())
    return job.processes.at(finding.processes.front()).stack;
  std::set<std::string> hosts;
  std::set<std::string> endings;
  for (const int process : finding.processes) {
    hosts.insert(job.processes.at(process).host);
    endings.insert(job.processes.at(process).ending);
  }
  if (finding.cause == Cause::unreachable || finding.cause == Cause::silent)
    return "host " + brief_host_list({hosts.begin(), hosts.end()});
  if (finding.cause != Cause::died || endings.size() != 1 || endings.begin()->empty()) return "";
  const std::string& ending = *endings.begin();
  return finding.processes.size() > 1 && ending.starts_with("was ") ? "were" + ending.substr(3) : ending;
}

// What sets the timeout of those who wait for the culprit.
std::string timeout_name_in(const JobView& job, const Finding& finding, uint64_t communicator) {
  const auto group = job.groups.find(communicator);
  if (group == job.groups.end()) return "";
  for (const auto& [rank, member] : group->second.members) {
    if (!member.timeout_name.empty() && member.process != finding.culprit()) return member.timeout_name;
  }
  return "";
}

std::string word_for(const JobView& job, Finding finding, std::optional<uint64_t> audience,
                     const std::string& timeout_name = {}) {
  finding.detail = detail_of(job, finding);
  // A CUDA call without a record belongs to a graph, whose calls nobody counts.
  if (finding.at.side == Side::cuda && finding.at.what.empty()) finding.at.sequence = 0;
  return control::with_timeout_name(
      word(finding, {[&](int id) { return name_process(job, finding, audience, id); },
                     [&](uint64_t id) { return describe_communicator(job, id); }}),
      !timeout_name.empty() ? timeout_name
                            : timeout_name_in(job, finding, audience.value_or(finding.at.communicator)));
}

}  // namespace

std::string describe_communicator(const JobView& job, uint64_t communicator) {
  const auto group = job.groups.find(communicator);
  return control::describe_communicator(communicator, group != job.groups.end() ? group->second.name : "");
}

std::string describe_gpu(const Member& member) {
  if (member.gpu.empty()) return "";
  return "GPU " + member.gpu + (member.xids.empty() ? "" : ", which has had " + member.xids);
}

control::Verdict word_verdict(const JobView& job, const Finding& finding, uint64_t communicator,
                              const std::string& timeout_name) {
  const Member* culprit = find_member(job, communicator, finding.culprit());
  std::string text = word_for(job, finding, communicator, timeout_name);
  if (finding.at.communicator != communicator)
    text = "it waits for ranks that are held up elsewhere: " + text;
  return {communicator, finding.code(), std::move(text), culprit ? culprit->rank : kNoCulprit,
          finding.about()};
}

Judgement word_judgement(const JobView& job, const Finding& finding) {
  std::vector<int> processes = finding.is_tie() ? finding.parties[0].processes : std::vector<int>();
  processes.insert(processes.end(), finding.processes.begin(), finding.processes.end());
  return {std::string(name_of(finding.cause)), processes, word_for(job, finding, std::nullopt)};
}

}  // namespace weft::launcher
