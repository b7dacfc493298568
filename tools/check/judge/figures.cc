// Judges what was measured inside the hosts.
#include <fmt/format.h>

#include <array>
#include <set>

#include "tools/check/judge/judge.h"

namespace weft::checking {
namespace {

struct Traits {
  Probe probe;
  std::string_view name;
  std::string_view kind;
  std::string_view activity;
  double of_promise;  // what a sound device reaches, at least
  double slow;        // the share of the expected value below which it is a fault
  std::string_view advice;
  bool is_steady = true;  // false where it varies with the NUMA node that a rank happens to run on
};

// A copy reads and writes each byte, so it has half of the memory's rate.
constexpr std::array kTraits{
    Traits{Probe::shared_memory, "shared-memory", "slow-memory", "copies through shared memory", 0, 0.4,
           "Check its memory modules, NUMA binding and other load", false},
    Traits{Probe::step, "step", "late-rank", "", 0, 0,
           "Check its CPU binding and quota, and what else runs there"},
    Traits{Probe::gpu_memory, "gpu-memory", "slow-gpu", "copies within its memory", 0.35, kSlow,
           "Check its clocks, temperature and other users"},
    Traits{Probe::to_gpu, "host-to-gpu", "slow-gpu-link", "copies from host memory", 0.5, 0.65,
           "Check its link's width and speed", false},
    Traits{Probe::from_gpu, "gpu-to-host", "slow-gpu-link", "copies to host memory", 0.5, 0.65,
           "Check its link's width and speed", false},
    Traits{Probe::gpu_to_gpu, "gpu-to-gpu", "slow-gpu-peer", "copies", 0.7, kSlow,
           "Check its NVLinks, and peer access"},
    Traits{Probe::nccl_all_reduce, "nccl-all-reduce", "slow-all-reduce", "has a bus bandwidth", 0, kSlow,
           "Run it with NCCL_DEBUG=INFO"}};

// A rank is late if a step takes it this much longer than its peers, and at least twice as long.
constexpr double kLateUs = 2000;

const Traits& traits_of(Probe probe) { return *std::ranges::find(kTraits, probe, &Traits::probe); }

Finding describe(const Layout& layout, const Figure& figure, const Expected& expected,
                 const std::string& device) {
  const Traits& traits = traits_of(figure.probe);
  Finding finding{.kind = std::string(traits.kind),
                  .device = device,
                  .measured = figure.value,
                  .expected = expected.value,
                  .unit = std::string(figure_unit(figure.probe))};
  std::string subject = "NCCL's all-reduce";
  if (figure.host) {
    finding.hosts = {*figure.host};
    finding.ranks = {figure.rank};
    subject = fmt::format("{} on {}", device, layout.hosts[*figure.host].name);
  }
  if (!figure.error.empty()) {
    finding.kind = "failed-probe";
    finding.message = fmt::format("{} failed the {} test: {}", subject, traits.name, figure.error);
  } else if (figure.wrong_bytes > 0) {
    finding.kind = "corrupt-data";
    finding.measured = static_cast<double>(figure.wrong_bytes);
    finding.expected = 0;
    finding.unit = "bytes";
    finding.message = fmt::format("{} corrupts data: {} bytes were wrong in the {} test", subject,
                                  figure.wrong_bytes, traits.name);
  } else if (figure.probe == Probe::step) {
    finding.message =
        fmt::format("{} arrives {} ms late at each call, by its own clock and with no network involved. {}",
                    subject, rounded((figure.value - expected.value) / 1e3), traits.advice);
  } else {
    finding.message =
        fmt::format("{} {} at {} GB/s, where {} {}. {}", subject, traits.activity, rounded(figure.value),
                    expected.source, rounded(expected.value), traits.advice);
  }
  return finding;
}

bool is_broken(const Figure& figure) { return !figure.error.empty() || figure.wrong_bytes > 0; }

void record(Finding finding, bool is_confirmed, bool is_stated, Verdict& verdict) {
  const auto repeats = [&](const Finding& known) {
    return std::tie(known.kind, known.hosts, known.device) ==
           std::tie(finding.kind, finding.hosts, finding.device);
  };
  if (!is_confirmed) return verdict.doubts.push_back({"not confirmed: " + finding.message, is_stated});
  if (std::ranges::none_of(verdict.findings, repeats)) verdict.findings.push_back(std::move(finding));
}

// A value of 0 if the saved run has nothing on it.
Expected saved_for(const Layout& layout, const Figure& figure, const Standards& standards) {
  const Traits& traits = traits_of(figure.probe);
  const auto saved = standards.saved_figures.find(
      {figure.host ? layout.hosts[*figure.host].name : "", figure_key(traits.name, figure.device)});
  if (saved == standards.saved_figures.end() || figure.probe == Probe::step) return {};
  const double slow = 1 - standards.tolerance;
  return {saved->second, "the saved run had", traits.is_steady ? slow : std::min(slow, traits.slow)};
}

// A host's GPUs are a small fabric of their own. `pairs` has places in Measurements::figures.
void judge_gpu_pairs(const Layout& layout, const Measurements& measured, const Standards& standards,
                     const std::vector<Expected>& expected, int host, const std::map<Path, size_t>& pairs,
                     Verdict& verdict) {
  const std::vector<GpuSlot>& gpus = layout.hosts[host].gpus;
  std::vector<Evidence> evidence;
  for (const auto& [path, index] : pairs) {
    const Figure& figure = measured.figures[index];
    evidence.push_back(is_broken(figure)
                           ? Evidence{path, 0, kCertain}
                           : Evidence{path, expected[index].share_of(figure.value), figure.retests});
  }
  for (const Suspect& suspect : blame(evidence, std::vector(gpus.size(), 0)).suspects) {
    const size_t index = pairs.at(suspect.witness);
    const Figure& figure = measured.figures[index];
    const std::string device = suspect.part == Suspect::Part::link  ? figure.device
                               : suspect.part == Suspect::Part::end ? gpus[suspect.hosts.front()].name
                                                                    : "every pair of GPUs";
    Finding finding = describe(layout, figure, expected[index], device);
    if (suspect.part == Suspect::Part::end) finding.ranks = {gpus[suspect.hosts.front()].rank};
    record(std::move(finding), suspect.is_confirmed,
           figure.value < saved_for(layout, figure, standards).limit(), verdict);
  }
}

}  // namespace

std::string_view figure_name(Probe probe) { return traits_of(probe).name; }
std::string_view figure_unit(Probe probe) { return probe == Probe::step ? "us" : "GB/s"; }
std::string figure_key(std::string_view name, std::string_view device) {
  // A host's ranks have other numbers in another job.
  return name == figure_name(Probe::shared_memory) ? std::string(name) : fmt::format("{} {}", name, device);
}

std::vector<Expected> expect_figures(const Layout& layout, const Measurements& measured,
                                     const Standards& standards) {
  std::map<std::pair<Probe, std::string>, std::vector<double>> values;
  for (const Figure& figure : measured.figures) {
    std::vector<double>& list = values[{figure.probe, figure.peers}];
    if (figure.error.empty()) list.push_back(figure.value);
  }
  std::map<std::pair<Probe, std::string>, double> typical;  // of two, the better
  for (const auto& [key, list] : values) typical[key] = quantile(list, key.first == Probe::step ? 0.5 : 0.51);

  std::vector<Expected> all;
  for (const Figure& figure : measured.figures) {
    const Traits& traits = traits_of(figure.probe);
    Expected& best =
        all.emplace_back(Expected{typical.at({figure.probe, figure.peers}), "its peers reach", traits.slow});
    best.consider(
        {figure.promised.value_or(0) * traits.of_promise, "its hardware should reach", traits.slow});
    best.consider(saved_for(layout, figure, standards));
  }
  return all;
}

bool falls_short(const Figure& figure, double value, const Expected& expected) {
  if (is_broken(figure)) return true;
  if (figure.probe == Probe::step) return value > expected.value + std::max(kLateUs, expected.value);
  return value < expected.limit();
}

void judge_figures(const Layout& layout, const Measurements& measured, const Standards& standards,
                   Verdict& verdict) {
  const std::vector<Expected> expected = expect_figures(layout, measured, standards);
  std::map<int, std::map<Path, size_t>> gpu_pairs;
  for (size_t index = 0; index < expected.size(); ++index) {
    const Figure& figure = measured.figures[index];
    if (figure.probe == Probe::gpu_to_gpu && figure.host) {
      gpu_pairs[*figure.host][figure.gpus] = index;
    } else if (falls_short(figure, figure.value, expected[index])) {
      Finding finding = describe(layout, figure, expected[index], figure.device);
      const bool is_stated = figure.value < saved_for(layout, figure, standards).limit();
      if (falls_short(figure, figure.unhindered, expected[index])) {
        record(std::move(finding), is_broken(figure) || figure.retests >= kCertain, is_stated, verdict);
      } else {
        verdict.doubts.push_back({"it had to wait for a core: " + finding.message, is_stated});
      }
    }
  }
  for (const auto& [host, pairs] : gpu_pairs)
    judge_gpu_pairs(layout, measured, standards, expected, host, pairs, verdict);
}

}  // namespace weft::checking
