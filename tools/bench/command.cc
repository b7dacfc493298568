// `weft bench`: its options, and the sweep.
#include "tools/command.h"

#include <CLI/CLI.hpp>

#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "support/error.h"
#include "support/log.h"
#include "support/text.h"
#include "support/units.h"
#include "tools/bench/algorithms.h"
#include "tools/bench/nccl.h"
#include "tools/bench/page.h"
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

struct BenchOptions {
  std::string collective;
  std::string min_bytes;
  std::string max_bytes;
  double factor = 2;
  std::string type = "float32";
  std::string op = "sum";
  int root = 0;
  int calls = 0;
  int warm_up_calls = 5;
  int graph_launches = 0;
  std::string device = "cpu";
  std::string buffers = "ordinary";
  bool in_place = false;
  std::vector<std::string> algorithms;
  std::string rival;
  std::string format = "text";
  std::optional<std::string> html;
};

std::vector<size_t> sizes_of(const BenchOptions& options) {
  size_t first = parse_bytes(options.min_bytes.empty() ? "8" : options.min_bytes);
  const size_t last = options.max_bytes.empty() ? std::max(first, 64 * kMiB) : parse_bytes(options.max_bytes);
  if (options.min_bytes.empty()) first = std::min(first, last);
  if (first > last)
    fail(ErrorCode::invalid_argument, "-b {} is above -e {}", options.min_bytes, options.max_bytes);
  std::vector<size_t> sizes;
  for (size_t size = first; size <= last;) {
    sizes.push_back(size);
    const double next = static_cast<double>(size) * options.factor;
    if (next >= static_cast<double>(last) + 1 || size == last) break;
    size = std::max(size + 1, static_cast<size_t>(next));
  }
  return sizes;
}

// Every combination that the options name, without a size.
std::vector<Collective> variants_of(const BenchOptions& options) {
  const CollectiveKind kind = parse_collective(options.collective);
  if (kind == CollectiveKind::barrier) return {{}};
  const std::vector<ReduceOp> ops = parse_operators(options.op);
  std::vector<Collective> variants;
  for (const DataType type : parse_types(options.type)) {
    for (const ReduceOp op : reduces(kind) ? ops : std::vector{ReduceOp::sum}) {
      if (is_bitwise(op) && (is_floating(type) || !options.rival.empty())) continue;
      variants.push_back({.root = has_root(kind) ? options.root : 0, .kind = kind, .type = type, .op = op});
    }
  }
  if (variants.empty() && !options.rival.empty())
    fail(ErrorCode::invalid_argument, "NCCL has no -o {}", options.op);
  if (variants.empty())
    fail(ErrorCode::invalid_argument, "-o {} needs an integer type, such as -d int32", options.op);
  return variants;
}

// Several contenders take turns, so that a change in the machine hits them alike.
bench::Method method_for(const BenchOptions& options, size_t bytes, size_t contenders) {
  constexpr int kPlainCudaRounds = 10;
  constexpr int kHostTurns = 5;
  const bool cuda = options.device == "cuda";
  const int calls = options.calls > 0 ? options.calls : bench::default_calls(bytes, cuda ? 20 : 200);
  if (cuda)
    return {options.warm_up_calls, options.graph_launches > 0 ? options.graph_launches : kPlainCudaRounds,
            calls};
  const int rounds = contenders > 1 ? std::min(calls, kHostTurns) : 1;
  return {options.warm_up_calls, rounds, (calls + rounds - 1) / rounds};
}

std::vector<Collective> calls_of(const std::vector<Collective>& variants, const std::vector<size_t>& sizes,
                                 int ranks) {
  std::vector<Collective> calls;
  for (const Collective& variant : variants) {
    for (const size_t bytes : sizes) {
      const Collective call = bench::sized(variant, bytes, ranks);
      const bool rounded_away = call.count == 0 && bytes > 0 && call.kind != CollectiveKind::barrier;
      if (!rounded_away && (calls.empty() || calls.back() != call)) calls.push_back(call);
    }
  }
  if (calls.empty())
    fail(ErrorCode::invalid_argument, "{} holds no whole element for each rank; raise -e",
         format_bytes(sizes.back()));
  return calls;
}

std::vector<Plan> plans_for(const BenchOptions& options, const Planner& planner, const Collective& call) {
  if (options.algorithms.empty()) return {planner.choose(call)};
  std::vector<Plan> plans = bench::runnable_plans(planner, call);
  std::erase_if(plans, [&](const Plan& plan) {
    return std::ranges::none_of(options.algorithms,
                                [&](const auto& name) { return name == "all" || name == plan.name; });
  });
  return plans;
}

void check_algorithms(const BenchOptions& options, const Planner& planner,
                      const std::vector<Collective>& calls) {
  if (options.algorithms.empty()) return;
  if (!planner.job().options.algorithm.empty())
    fail(ErrorCode::invalid_argument, "WEFT_ALGORITHM overrules --algorithm; unset it");
  std::set<std::string> known;
  for (const Collective& call : calls) {
    for (const Plan& plan : bench::runnable_plans(planner, call)) known.emplace(plan.name);
  }
  for (const std::string& name : options.algorithms) {
    if (name != "all" && !known.contains(name))
      fail(ErrorCode::invalid_argument, "'{}' serves none of these calls on this job; there are {}",
           printable(name), join({known.begin(), known.end()}, ", "));
  }
}

// What one call is timed with.
struct Field {
  const Planner planner;
  const bench::Contender weft;
  const std::optional<bench::Contender> rival;
};

std::vector<bench::Row> race(const BenchOptions& options, Communicator& comm, bench::Bed& bed,
                             const Field& field, const Collective& call) {
  const std::vector<Plan> plans = plans_for(options, field.planner, call);
  if (plans.empty()) return {};
  std::vector<bench::Contender> contenders;
  contenders.reserve(plans.size() + 1);
  for (const Plan& plan : plans) {
    contenders.push_back(options.algorithms.empty() ? field.weft
                                                    : bench::pinned(field.weft, comm, bed.memory(), call.kind,
                                                                    std::string(plan.name)));
  }
  if (field.rival) contenders.push_back(*field.rival);
  const std::vector<bench::Measurement> times = bench::measure(
      comm, bed, call, contenders, method_for(options, call.whole_bytes(comm.size()), contenders.size()));
  std::vector<bench::Row> rows;
  rows.reserve(plans.size());
  for (size_t index = 0; index < plans.size(); ++index) {
    rows.push_back({call, times[index], std::string(plans[index].name), plans[index].predicted_us,
                    plans[index].name == field.planner.choose(call).name,
                    field.rival ? std::optional(times.back()) : std::nullopt});
  }
  return rows;
}

// A process joins its job once, and the library has done that.
class ThroughCommunicator final : public Bootstrap {
 public:
  explicit ThroughCommunicator(Communicator& comm) : Bootstrap(comm.rank(), comm.size()), comm_(comm) {}

  std::vector<std::string> exchange(const std::string& card, Seconds /*timeout*/) override {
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

 private:
  Communicator& comm_;
};

int run_bench(const BenchOptions& options) {
  const std::vector<size_t> sizes = sizes_of(options);
  const std::vector<Collective> variants = variants_of(options);
  const bool cuda = options.device == "cuda";
  if (options.graph_launches > 0 && !cuda) fail(ErrorCode::invalid_argument, "-G needs --device cuda");
  if (!options.rival.empty() && !cuda)
    fail(ErrorCode::invalid_argument, "--compare nccl needs --device cuda");

  Communicator comm;
  std::optional<OutputFile> page;
  if (options.html && comm.rank() == 0) page.emplace("--html", *options.html);
  if (options.root >= comm.size())
    fail(ErrorCode::invalid_argument, "-r {} is not one of the {} ranks", options.root, comm.size());
  const std::vector<Collective> calls = calls_of(variants, sizes, comm.size());

  const std::unique_ptr<bench::Bed> bed =
      cuda ? bench::make_cuda_bed(comm, options.graph_launches > 0) : bench::make_host_bed(comm);
  const bench::Contender weft = bench::weft_contender("weft", comm, *bed, sizes.back(),
                                                      kBufferKinds.at(options.buffers), options.in_place);
  const Field field{bench::planner_of(comm, bed->memory()), weft,
                    options.rival.empty() ? std::nullopt : std::optional(bench::nccl_contender(comm, weft))};
  check_algorithms(options, field.planner, calls);
  std::optional<bench::Report> report;
  if (comm.rank() == 0) {
    const bool in_place = options.in_place || calls.front().kind == CollectiveKind::broadcast;
    report.emplace(kFormats.at(options.format),
                   bench::RunDescription{command_name(calls.front().kind), comm.size(), options.device,
                                         bed->describe(), options.buffers, in_place,
                                         !options.algorithms.empty(), field.rival ? field.rival->name : ""});
  }
  uint64_t wrong = 0;
  for (const Collective& call : calls) {
    for (const bench::Row& row : race(options, comm, *bed, field, call)) {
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
  return wrong == 0 ? kExitSuccess : kExitFailure;
}

}  // namespace

Action define_bench(CLI::App& command) {
  const auto options = std::make_shared<BenchOptions>();
  command.option_defaults()->always_capture_default();
  command.add_option("collective", options->collective, kCollectiveChoices)->required();
  command.add_option("-b,--minbytes", options->min_bytes, "First size of the whole buffer (8)");
  command.add_option("-e,--maxbytes", options->max_bytes, "Last size (64M)");
  command.add_option("-f,--stepfactor", options->factor, "Factor between sizes")
      ->check(number_between(1.01, 1e9));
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
  command.add_option("--device", options->device, "Where the buffers are")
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
  command.add_option("--compare", options->rival, "Time plain NCCL too, in turns with Weft")
      ->check(CLI::IsMember({"nccl"}));
  command.add_option("--html", options->html, "Write a page with the findings and charts")->type_name("FILE");
  command.add_option("--format", options->format, "How to print")->check(CLI::IsMember(kFormats));
  return [options] { return run_bench(*options); };
}

}  // namespace weft::tools
