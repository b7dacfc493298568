// `weft bench`: its options, and the sweep.
#include "tools/command.h"

#include <CLI/CLI.hpp>

#include <atomic>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "support/error.h"
#include "support/log.h"
#include "support/text.h"
#include "support/units.h"
#include "tools/bench/algorithms.h"
#include "tools/bench/moe.h"
#include "tools/bench/nccl.h"
#include "tools/bench/norm.h"
#include "tools/bench/options.h"
#include "tools/bench/page.h"
#include "tools/bench/rank_threads.h"
#include "tools/collective_names.h"
#include "tools/number_option.h"
#include "tools/output_file.h"
#include "tools/topo/live.h"

namespace weft::tools {
namespace {

using bench::BufferKind;
using bench::Format;

const std::map<std::string, BufferKind> kBufferKinds{
    {"ordinary", BufferKind::ordinary}, {"alloc", BufferKind::alloc}, {"registered", BufferKind::registered}};
const std::map<std::string, Format> kFormats{
    {"text", Format::text}, {"json", Format::json}, {"csv", Format::csv}};

// Several contenders take turns, so that a change in the machine hits them alike.
bench::Method method_for(const BenchOptions& options, size_t bytes, size_t contenders) {
  constexpr int kPlainCudaRounds = 10;
  constexpr int kHostTurns = 5;
  const bool cuda = options.device == "cuda";
  const int calls = options.calls > 0 ? options.calls : bench::default_calls(bytes, cuda ? 20 : 200);
  if (cuda)
    return {options.warm_up_calls, options.graph_launches > 0 ? options.graph_launches : kPlainCudaRounds,
            calls, options.checks};
  const int rounds = contenders > 1 ? std::min(calls, kHostTurns) : 1;
  return {options.warm_up_calls, rounds, (calls + rounds - 1) / rounds, options.checks};
}

// What one call is timed with.
struct Field {
  Communicator& comm;
  bench::Bed& bed;
  const Planner planner;
  const bench::Contender weft;
  const std::optional<bench::Contender> rival;
};

// Without times: a row for the planner's choice, or for every algorithm that can serve the call.
std::vector<bench::Row> rows_for(const Field& field, const Collective& call, bool every_algorithm) {
  if (!is_planned(call.kind))
    return {
        {.collective = call, .algorithm = bench::planned_algorithm(field.comm, field.bed.memory(), call)}};
  const Plan chosen = field.planner.choose(call);
  std::vector<bench::Row> rows;
  for (const Plan& plan : every_algorithm ? bench::runnable_plans(field.planner, call) : std::vector{chosen})
    rows.push_back({call, {}, std::string(plan.name), plan.predicted_us, plan.name == chosen.name});
  return rows;
}

void check_algorithms(const BenchOptions& options, const Field& field, const std::vector<Collective>& calls) {
  if (options.algorithms.empty()) return;
  if (!field.planner.job().options.algorithm.empty())
    fail(ErrorCode::invalid_argument, "WEFT_ALGORITHM overrules --algorithm; unset it");
  std::set<std::string> known;
  for (const Collective& call : calls) {
    for (const bench::Row& row : rows_for(field, call, true)) known.insert(row.algorithm);
  }
  for (const std::string& name : options.algorithms) {
    if (name != "all" && !known.contains(name))
      fail(ErrorCode::invalid_argument, "'{}' serves none of these calls on this job; there are {}",
           printable(name), join({known.begin(), known.end()}, ", "));
  }
}

std::vector<bench::Row> race(const BenchOptions& options, const Field& field, const Collective& call) {
  const bool sweeps = !options.algorithms.empty();
  std::vector<bench::Row> rows = rows_for(field, call, sweeps);
  std::erase_if(rows, [&](const bench::Row& row) {
    return sweeps && std::ranges::none_of(options.algorithms, [&](const std::string& name) {
             return name == "all" || name == row.algorithm;
           });
  });
  if (rows.empty()) return {};
  std::vector<bench::Contender> contenders;
  contenders.reserve(rows.size() + 1);
  for (const bench::Row& row : rows) {
    contenders.push_back(
        sweeps && is_planned(call.kind)
            ? bench::pinned(field.weft, field.comm, field.bed.memory(), call.kind, row.algorithm)
            : field.weft);
  }
  if (field.rival) contenders.push_back(*field.rival);
  const std::vector<bench::Measurement> times =
      bench::measure(field.comm, field.bed, call, contenders,
                     method_for(options, call.whole_bytes(field.comm.size()), contenders.size()));
  for (size_t index = 0; index < rows.size(); ++index) {
    rows[index].measurement = times[index];
    if (call.precision.wire != Wire::plain)
      rows[index].algorithm += fmt::format(" ({})", name_of(call.precision.wire));
    if (field.rival) rows[index].rival = times.back();
  }
  return rows;
}

// A process joins its job once, and the library has done that.
class ThroughCommunicator final : public AllGatherBootstrap {
 public:
  explicit ThroughCommunicator(Communicator& comm)
      : AllGatherBootstrap(comm.rank(), comm.size()), comm_(comm) {}

 private:
  std::vector<std::string> all_gather(const std::string& card) override {
    std::vector<size_t> lengths(size());
    const size_t length = card.size();
    check(weft_all_gather(comm_.get(), &length, lengths.data(), sizeof length, WEFT_UINT8, WEFT_HOST));
    std::string all(std::reduce(lengths.begin(), lengths.end()), '\0');
    check(weft_all_gather_v(comm_.get(), card.data(), all.data(), lengths.data(), nullptr, WEFT_UINT8,
                            WEFT_HOST));
    std::vector<std::string> cards;
    cards.reserve(lengths.size());
    for (size_t start = 0; const size_t bytes : lengths)
      cards.push_back(all.substr(std::exchange(start, start + bytes), bytes));
    return cards;
  }

  Communicator& comm_;
};

std::unique_ptr<bench::Bed> make_bed(const BenchOptions& options, Communicator& comm) {
  return options.device == "cuda" ? bench::make_cuda_bed(comm, options.graph_launches > 0)
                                  : bench::make_host_bed(comm);
}

bool run_layer_rank(const BenchOptions& options, Communicator& comm) {
  constexpr size_t kTypicalBytes = 64 * kMiB;
  MoeOptions moe = options.moe;
  if (options.collective == kNormName) {
    const bench::NormShape shape{moe.tokens, moe.hidden, MoeOptions::row_type(options.type), moe.casts};
    return bench::bench_norm(comm, *make_bed(options, comm), shape, kBufferKinds.at(options.buffers),
                             method_for(options, kTypicalBytes, 1), kFormats.at(options.format));
  }
  moe.has_capacity |= options.graph_launches > 0;
  const std::vector<moe::Layer> layers = moe.layers(options.type, comm.size());
  return bench::bench_moe(comm, *make_bed(options, comm), layers, kBufferKinds.at(options.buffers),
                          method_for(options, kTypicalBytes, 1), kFormats.at(options.format));
}

// Returns whether every result was right.
bool run_rank(const BenchOptions& options, const std::vector<Collective>& variants,
              const std::vector<size_t>& sizes, Communicator& comm) {
  std::optional<OutputFile> page;
  if (options.html && comm.rank() == 0) page.emplace("--html", *options.html);
  if (options.root >= comm.size())
    fail(ErrorCode::invalid_argument, "-r {} is not one of the {} ranks", options.root, comm.size());
  const std::vector<Collective> calls = calls_of(variants, sizes, comm.size());

  const std::unique_ptr<bench::Bed> bed = make_bed(options, comm);
  const bench::Contender weft = bench::weft_contender("weft", comm, *bed, sizes.back(),
                                                      kBufferKinds.at(options.buffers), options.in_place);
  const Field field{comm, *bed, bench::planner_of(comm, bed->memory()), weft,
                    options.rival.empty() ? std::nullopt : std::optional(bench::nccl_contender(comm, weft))};
  check_algorithms(options, field, calls);
  std::optional<bench::Report> report;
  if (comm.rank() == 0) {
    const bool in_place = options.in_place || calls.front().kind == CollectiveKind::broadcast;
    report.emplace(
        kFormats.at(options.format),
        bench::RunDescription{command_name(calls.front().kind), comm.size(), options.device, bed->describe(),
                              options.buffers, in_place, !options.algorithms.empty(),
                              field.rival ? field.rival->name : "", options.checks > 0});
  }
  uint64_t wrong = 0;
  for (const Collective& call : calls) {
    for (const bench::Row& row : race(options, field, call)) {
      wrong += row.measurement.wrong;
      if (report) report->add(row);
    }
  }
  if (report && wrong > 0) log_line(fmt::format("error: {} elements were wrong", wrong));
  if (report) report->finish();
  if (options.html) {
    ThroughCommunicator job(comm);
    const ClusterView view = discover_cluster(job, false);
    const std::vector<bench::PairRate> pairs =
        bench::measure_pairs(comm, *bed, view.leader, bench::kPairBytes);
    if (page && report && view.topology)
      page->write(bench::to_html(report->run(), report->rows(), pairs, *view.topology));
    comm.barrier();  // a launcher would end rank 0 at the first failed exit
  }
  return wrong == 0;
}

// A command line from nccl-tests has -g and means GPUs, but it should also run where there are none.
std::string device_for_gpus_option(Communicator& processes) {
  std::array gpus{bench::count_gpus()};
  processes.all_reduce(gpus, WEFT_MAX);
  if (gpus[0] > 0) return "cuda";
  if (processes.rank() == 0) warn("-g asks for GPUs, but this job has none, so its ranks use host memory");
  return "cpu";
}

void check_device(const BenchOptions& options) {
  if (options.device != "cuda") {
    if (options.graph_launches > 0) fail(ErrorCode::invalid_argument, "-G needs --device cuda");
    if (!options.rival.empty()) fail(ErrorCode::invalid_argument, "--compare nccl needs --device cuda");
    return;
  }
  // On one GPU, a thread's cudaFree would wait for another's kernel, which waits for that thread.
  if (const int gpus = bench::count_gpus(); gpus > 0 && options.gpus > gpus) {
    fail(ErrorCode::invalid_argument,
         "-g {} needs that many GPUs, but this process sees {}. Lower -g, or let processes share a GPU with "
         "`weft run -n {} -- weft bench ... -g 1`",
         *options.gpus, gpus, *options.gpus);
  }
}

int run_bench(BenchOptions options) {
  const bool is_layer = MoeOptions::is_layer(options.collective);
  const std::vector<size_t> sizes = sizes_of(options);
  const std::vector<Collective> variants = is_layer ? std::vector<Collective>() : variants_of(options);
  Communicator processes;
  if (options.device.empty()) options.device = options.gpus ? device_for_gpus_option(processes) : "cpu";
  check_device(options);
  std::atomic<bool> all_right = true;
  bench::run_rank_threads(processes, options.gpus.value_or(1), [&](Communicator& comm) {
    if (!(is_layer ? run_layer_rank(options, comm) : run_rank(options, variants, sizes, comm)))
      all_right = false;
  });
  return all_right ? kExitSuccess : kExitFailure;
}

}  // namespace

Action define_bench(CLI::App& command) {
  const auto options = std::make_shared<BenchOptions>();
  command.option_defaults()->always_capture_default();
  command.add_option("collective", options->collective, kBenchmarkChoices)->required();
  command.add_option("-b,--minbytes", options->min_bytes, "First size of the whole buffer (8)");
  command.add_option("-e,--maxbytes", options->max_bytes, "Last size (64M)");
  command
      .add_option("-f,--stepfactor", options->factor, "Factor between sizes (2); above 1, it wins over -i")
      ->check(number_between(1, 1e9));
  command.add_option("-i,--stepbytes", options->step_bytes, "Fixed step between sizes, in place of a factor");
  command.add_option("-d,--datatype", options->type, "Element type, or all");
  command.add_option("-o,--op", options->op, "Operator, or all");
  command.add_option("-r,--root", options->root, "Root of a broadcast, reduce, gather or scatter")
      ->check(CLI::NonNegativeNumber);
  command
      .add_option("-n,--iters", options->calls,
                  "Timed calls a size; on the GPU, a round (10 to 200, by size)")
      ->check(CLI::Range(1, 10'000'000))
      ->default_str("");
  command.add_option("-w,--warmup_iters", options->warm_up_calls, "Untimed calls before them")
      ->check(CLI::Range(0, 10'000'000));
  command
      .add_option("-G,--cudagraph", options->graph_launches,
                  "Capture the calls in a CUDA graph, and launch it so often")
      ->check(CLI::Range(0, 10'000'000));
  command
      .add_option("-c,--check", options->checks, "Further calls a size whose results are checked; 0: none")
      ->check(CLI::Range(0, 10'000'000));
  command.add_option("-g,--ngpus", options->gpus, "GPUs in each process, each of which is a rank (1)")
      ->check(CLI::Range(1, 1024));
  command
      .add_option("--device", options->device, "Where the buffers are (cpu; with -g, cuda if there are GPUs)")
      ->check(CLI::IsMember({"cpu", "cuda"}));
  command.add_option("--buffers", options->buffers, "malloc or cudaMalloc; weft_alloc; or weft_register")
      ->check(CLI::IsMember(kBufferKinds));
  command.add_flag("--in-place", options->in_place, "Use one buffer for input and output");
  command
      .add_option("--algorithm", options->algorithms,
                  "Time these in turn, or all, and not only the planner's choice")
      ->type_name("NAME,...")
      ->default_str("")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--wire", options->wires, "Formats for the network: plain, bfloat16, int8")
      ->type_name("NAME,...")
      ->default_str("")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--compare", options->rival, "Time plain NCCL too, in turns with Weft")
      ->check(CLI::IsMember({"nccl"}));
  command.add_option("--html", options->html, "Write a page with the findings and charts")->type_name("FILE");
  command.add_option("--format", options->format, "How to print")->check(CLI::IsMember(kFormats));
  options->moe.add_to(command);
  return [options, &command] {
    const bool is_layer = MoeOptions::is_layer(options->collective);
    MoeOptions::check(command, options->collective,
                      {"--minbytes", "--maxbytes", "--stepfactor", "--stepbytes", "--op", "--root",
                       "--in-place", "--algorithm", "--compare", "--html", "--wire"});
    if (is_layer && command.count("--datatype") == 0) options->type.clear();
    return run_bench(*options);
  };
}

}  // namespace weft::tools
