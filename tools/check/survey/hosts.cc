// The stages that give figures: inside each host, and NCCL's all-reduce.
#include <fmt/format.h>

#include "tools/check/judge/judge.h"
#include "tools/check/survey/survey.h"

namespace weft::checking {
namespace {

constexpr size_t kMemoryRanksPerHost = 4;

void list_gpu_figures(const HostSlot& slot, int host, std::vector<Figure>& figures) {
  for (int from = 0; from < std::ssize(slot.gpus); ++from) {
    const GpuSlot& gpu = slot.gpus[from];
    figures.push_back(
        {Probe::gpu_memory, host, gpu.rank, {from, from}, gpu.name, gpu.model, gpu.memory_rate});
    for (const Probe probe : {Probe::to_gpu, Probe::from_gpu})
      figures.push_back({probe, host, gpu.rank, {from, from}, gpu.name, gpu.model, gpu.host_link_rate});
    for (int to = 0; to < std::ssize(slot.gpus); ++to) {
      if (to == from || gpu.ordinals[to] < 0) continue;
      // Without NVLink the rate depends on where in the PCIe tree the two are, so only the same pair
      // compares.
      const double nvlink = gpu.nvlink_rates[to];
      const std::string peers =
          nvlink > 0 ? fmt::format("{} {}", gpu.model, nvlink)
                     : fmt::format("{} {} {}", gpu.model, std::min(from, to), std::max(from, to));
      figures.push_back({Probe::gpu_to_gpu,
                         host,
                         gpu.rank,
                         {from, to},
                         fmt::format("{}>{}", gpu.name, slot.gpus[to].name),
                         peers,
                         nvlink});
    }
  }
}

std::vector<Figure> list_figures(const Layout& layout) {
  std::vector<Figure> figures;
  for (int host = 0; host < layout.host_count(); ++host) {
    const HostSlot& slot = layout.hosts[host];
    const size_t stride = (slot.ranks.size() - 1) / kMemoryRanksPerHost + 1;
    for (size_t place = 0; place < slot.ranks.size(); ++place) {
      const int rank = slot.ranks[place];
      const std::string device = fmt::format("rank {}", rank);
      figures.push_back({.probe = Probe::step, .host = host, .rank = rank, .device = device});
      if (place % stride == 0)
        figures.push_back({Probe::shared_memory, host, rank, {}, device, slot.processor});
    }
    list_gpu_figures(slot, host, figures);
  }
  return figures;
}

Task task_for(const Layout& layout, const Figure& figure) {
  Task task{.probe = figure.probe, .rank = figure.rank};
  if (figure.host && figure.probe >= Probe::gpu_memory) {
    const std::vector<int>& ordinals = layout.hosts[*figure.host].gpus[figure.gpus.from].ordinals;
    task.gpu = ordinals[figure.gpus.from];
    task.other_gpu = ordinals[figure.gpus.to];
  }
  return task;
}

void record(Figure& figure, const Outcome& outcome) {
  if (!outcome.error.empty()) {
    if (figure.value == 0) figure.error = outcome.error;
    return;
  }
  figure.retests += figure.value > 0;
  figure.wrong_bytes += outcome.wrong_bytes;
  if (figure.probe != Probe::step) {
    figure.value = std::max(figure.value, outcome.gbyte_per_s);
    figure.unhindered = std::max(figure.unhindered, ceiling_of(outcome));
  } else if (figure.value == 0 || outcome.time_us < figure.value) {
    figure.value = outcome.time_us;
    figure.unhindered = outcome.time_us - outcome.cpu_delay_us;
  }
}

// A host does one thing at a time, except that all its ranks step together.
void measure(Survey& survey, std::string_view stage, const std::vector<Figure*>& figures) {
  std::vector<std::vector<Figure*>> rounds(1);
  std::map<std::optional<int>, size_t> taken;
  for (Figure* figure : figures) {
    const size_t round = figure->probe == Probe::step ? 0 : ++taken[figure->host];
    rounds.resize(std::max(rounds.size(), round + 1));
    rounds[round].push_back(figure);
  }
  std::erase(rounds, std::vector<Figure*>{});
  for (size_t round = 0; round < rounds.size(); ++round) {
    if (!survey.may_start(stage, static_cast<int>(round + 1), static_cast<int>(rounds.size()))) return;
    std::vector<Task> tasks;
    for (const Figure* figure : rounds[round]) tasks.push_back(task_for(survey.layout, *figure));
    const std::vector<Outcome> outcomes = survey.run(tasks);
    for (size_t index = 0; index < tasks.size(); ++index) {
      if (!outcomes[index].lost) record(*rounds[round][index], outcomes[index]);
    }
  }
}

std::vector<Figure*> suspects_of(Survey& survey) {
  const std::vector<Expected> expected = expect_figures(survey.layout, survey.measured, survey.standards);
  std::vector<Figure*> suspects;
  for (size_t index = 0; index < expected.size(); ++index) {
    Figure& figure = survey.measured.figures[index];
    if (figure.error.empty() && figure.retests < kCertain &&
        falls_short(figure, figure.value, expected[index]))
      suspects.push_back(&figure);
  }
  return suspects;
}

// A job would hang on these.
bool has_dead_end(const Survey& survey, int host) {
  const auto is_broken = [&](const Figure& figure) { return figure.host == host && !figure.error.empty(); };
  return !survey.is_present(host) || std::ranges::any_of(survey.measured.figures, is_broken);
}

}  // namespace

void survey_hosts(Survey& survey) {
  std::vector<Figure>& figures = survey.measured.figures = list_figures(survey.layout);
  std::vector<Figure*> all;
  all.reserve(figures.size());
  for (Figure& figure : figures) all.push_back(&figure);
  measure(survey, "inside the hosts", all);
  std::erase_if(figures, is_unmeasured);
  for (int retest = 0; retest < kCertain; ++retest)
    measure(survey, "suspects inside the hosts", suspects_of(survey));
}

void survey_all_reduce(Survey& survey) {
  const auto has_dead_path = [](const RailResults& rail) {
    return std::ranges::any_of(rail.pairs, [](const auto& entry) { return !entry.second.error.empty(); });
  };
  if (std::ranges::any_of(survey.measured.rails, has_dead_path)) return;
  std::vector<Task> tasks;
  for (int host = 0; host < survey.layout.host_count(); ++host) {
    const std::vector<GpuSlot>& gpus = survey.layout.hosts[host].gpus;
    if (gpus.empty() || has_dead_end(survey, host)) continue;
    for (size_t gpu = 0; gpu < gpus.size(); ++gpu) {
      tasks.push_back({.probe = Probe::nccl_all_reduce,
                       .rank = gpus[gpu].rank,
                       .gpu = gpus[gpu].ordinals[gpu],
                       .place = static_cast<int>(tasks.size())});
    }
  }
  if (!survey.layout.has_nccl || tasks.size() < 2) return;
  for (Task& task : tasks) task.places = static_cast<int>(tasks.size());

  Figure* figure = nullptr;
  while ((figure == nullptr || std::ranges::count(suspects_of(survey), figure) > 0) &&
         survey.may_start("NCCL's all-reduce")) {
    Outcome all;
    all.gbyte_per_s = INFINITY;
    for (const Outcome& one : run_with_nccl(survey, tasks, tasks.size())) {
      if (one.lost) return;
      all.gbyte_per_s = std::min(all.gbyte_per_s, one.gbyte_per_s);
      all.wrong_bytes += one.wrong_bytes;
      if (all.error.empty()) all.error = one.error;
    }
    if (figure == nullptr) {
      figure = &survey.measured.figures.emplace_back(
          Figure{.probe = Probe::nccl_all_reduce, .device = fmt::format("{} GPUs", tasks.size())});
    }
    record(*figure, all);
    if (!all.error.empty()) return;
  }
}

}  // namespace weft::checking
