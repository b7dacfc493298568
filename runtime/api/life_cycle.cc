// The C API for communicators, and their memory.
#include <cstdio>

#include "control/wording.h"
#include "runtime/api/arguments.h"
#include "runtime/api/beside_nccl.h"
#include "runtime/api/boundary.h"
#include "runtime/api/private.h"
#include "runtime/bootstrap/find_agent.h"

namespace weft {
namespace {

static_assert(static_cast<int>(ErrorCode::internal) == WEFT_ERROR_INTERNAL);
static_assert(static_cast<int>(DataType::float8_e5m2) == WEFT_FLOAT8_E5M2);
static_assert(static_cast<weft_op>(ReduceOp::bit_xor) == WEFT_BXOR);
static_assert(static_cast<int>(CollectiveKind::all_to_all) == WEFT_ALL_TO_ALL);

// As in the first release. The structs may grow, and programs built before that go on working.
constexpr size_t kFirstPlanInfoSize = offsetof(weft_plan_info, predicted_us) + sizeof(double);

// Under a preload, this is before MPI or NCCL opens its sockets.
[[gnu::constructor]] void on_load() { reserve_standard_descriptors(); }

bool has_own_start(const weft_options& options) {
  return options.size != 0 || options.rank != 0 || options.all_gather || options.store_set;
}

runtime::Communicator::Options laid_over(runtime::Communicator::Options base, const weft_options& given) {
  base.settings = settings_for(given, std::move(base.settings));
  if (given.name != nullptr) base.name = given.name;
  if (given.timeout_seconds > 0) base.timeout.is_own = true;
  if (given.timeout_name != nullptr) base.timeout.name = given.timeout_name;
  if (given.global_ranks != nullptr) {
    if (given.size < 1) fail(ErrorCode::invalid_argument, "weft_options has global_ranks, but no size");
    base.global_ranks.assign(given.global_ranks, given.global_ranks + given.size);
  }
  if (given.failure_handler != nullptr) base.failure_handler = {given.failure_handler, given.failure_context};
  if (given.progress == nullptr) return base;
  base.progress = given.progress;
  base.progress_context = given.progress_context;
  return base;
}

// Only in the first weft_init of a replacement does this give a communicator.
std::unique_ptr<weft_comm> take_place_of_lost_rank(runtime::Communicator::Options options) {
  static std::atomic_flag has_tried;
  if (!weft_is_replacement(nullptr) || has_tried.test_and_set()) return nullptr;
  const Settings& settings = options.settings;
  options.agent = &link_to_supervisor(settings);
  const control::Shrink request{.communicator = settings.replacement,
                                .rank = settings.rank,
                                .attempts = control::Shrink::kNewcomer,
                                .timeout_seconds = settings.timeout.count(),
                                .restores = true};
  std::unique_ptr<weft_comm> whole =
      regrouped(options, [&](const auto& start) { return regroup({*options.agent, request, {}, start}); });
  if (whole) whole->is_replacement = true;
  return whole;
}

}  // namespace

}  // namespace weft

using namespace weft;

weft_status weft_init(const weft_options* options, weft_comm** comm) {
  return guarded(__func__, [&] {
    not_null(comm, "the place for the communicator") = nullptr;
    const weft_options given = read_options(options);
    runtime::Communicator::Options chosen = laid_over({.settings = process_settings()}, given);
    reserve_standard_descriptors();
    const SuspensionWatch suspensions;
    if (!has_own_start(given)) *comm = take_place_of_lost_rank(chosen).release();
    if (*comm != nullptr) return;
    const std::string timeout_name = chosen.timeout.is_own ? chosen.timeout.name : "";
    const std::unique_ptr<Bootstrap> bootstrap =
        has_own_start(given) ? caller_bootstrap(given) : launcher_bootstrap(chosen.settings);
    try {
      chosen.agent = join_agents(*bootstrap, chosen.settings);
      *comm = new weft_comm(*bootstrap, std::move(chosen));
    } catch (const Failure& seen) {
      const Failure failure = bootstrap->explain(seen);
      throw Failure(failure.code(), control::with_timeout_name(failure.what(), timeout_name),
                    failure.culprit());
    }
    if (AgentLink* const agent = AgentLink::current(); agent != nullptr && agent->take_news_of_verdicts())
      agent->request(control::WentOn{});
  });
}

weft_status weft_split(weft_comm* comm, int color, int key, const weft_options* options, weft_comm** part) {
  return guarded(__func__, [&] {
    not_null(part, "the place for the communicator") = nullptr;
    const weft_options given = read_options(options);
    if (color < WEFT_NO_COLOR)
      fail(ErrorCode::invalid_argument, "the color is {}, but must be 0 or more, or WEFT_NO_COLOR", color);
    if (has_own_start(given))
      fail(ErrorCode::invalid_argument, "a split takes no rank, size or store in its options");
    runtime::Communicator::Options inherited = usable(comm).options();
    inherited.name = fmt::format("{}{}color {}", inherited.name, inherited.name.empty() ? "" : ", ", color);
    const runtime::Communicator::Options chosen = laid_over(std::move(inherited), given);
    std::unique_ptr<weft_comm> made;
    comm->split(color, key,
                [&](Bootstrap& bootstrap) { made = std::make_unique<weft_comm>(bootstrap, chosen); });
    *part = made.release();
  });
}

weft_status weft_prepare(weft_comm* comm, int cuda_device) {
  return guarded(__func__, [&] { usable(comm).prepare(cuda_device); });
}

weft_status weft_set_timeout(weft_comm* comm, double seconds) {
  return guarded(__func__, [&] {
    if (!(seconds >= 0))
      fail(ErrorCode::invalid_argument, "the timeout is {} s, but must be 0 or more", seconds);
    usable(comm).set_timeout(seconds > 0 ? std::optional(std::min(Seconds(seconds), kLongestTimeout))
                                         : std::nullopt);
  });
}

weft_status weft_destroy(weft_comm* comm) {
  if (comm != nullptr && !comm->is_inherited()) delete comm;
  return WEFT_OK;
}

int weft_rank(const weft_comm* comm) { return comm ? comm->rank() : -1; }
int weft_size(const weft_comm* comm) { return comm ? comm->size() : -1; }
int weft_local_rank(const weft_comm* comm) { return comm ? comm->local_rank() : -1; }

weft_status weft_plan(weft_comm* comm, weft_collective collective, size_t count, weft_dtype dtype, weft_op op,
                      weft_memory memory, weft_plan_info* info) {
  return guarded(__func__, [&] {
    if (collective < WEFT_ALL_REDUCE || collective > WEFT_ALL_TO_ALL) {
      fail(ErrorCode::invalid_argument, "{} is not a weft_collective", static_cast<int>(collective));
    }
    const Call call =
        read_call(static_cast<CollectiveKind>(collective), count, dtype, op, 0, usable(comm).size());
    const Plan plan = comm->planner(read_memory(memory)).choose(call.collective);
    weft_plan_info current{.predicted_us = plan.predicted_us};
    plan.name.copy(current.algorithm, sizeof current.algorithm - 1);
    write_info(std::as_bytes(std::span(&current, 1)), kFirstPlanInfoSize, "weft_plan_info", info);
  });
}

weft_status weft_private_prepare_beside_nccl(weft_comm* comm, int cuda_device) {
  return guarded("weft_prepare", [&] { usable(comm).prepare(cuda_device, true); });
}

weft_status weft_private_planner(weft_comm* comm, weft_memory memory, const Planner** planner) {
  return guarded(__func__, [&] { *planner = &usable(comm).planner(read_memory(memory)); });
}

weft_status weft_private_pin(weft_comm* comm, weft_memory memory, weft_collective collective,
                             const char* algorithm) {
  return guarded(__func__, [&] {
    usable(comm).pin(read_memory(memory),
                     {static_cast<CollectiveKind>(collective), 0, UINT64_MAX, algorithm});
  });
}

weft_status weft_alloc(weft_comm* comm, size_t bytes, weft_memory memory, void** buffer) {
  return guarded(__func__, [&] {
    not_null(buffer, "the place for the buffer") = nullptr;
    *buffer = comm == nullptr && memory == WEFT_MEMORY_CUDA
                  ? SharedBuffers::keep_allocation(allocate_cuda_memory(bytes), bytes)
                  : usable(comm).allocate(bytes, read_memory(memory));
  });
}

weft_status weft_free(void* buffer) {
  if (buffer == nullptr) return WEFT_OK;
  return guarded(__func__, [&] { SharedBuffers::free_allocation(static_cast<std::byte*>(buffer)); });
}

weft_status weft_register(weft_comm* comm, void* buffer, size_t bytes) {
  return guarded(__func__, [&] { usable(comm).register_buffer(static_cast<std::byte*>(buffer), bytes); });
}

weft_status weft_deregister(weft_comm* comm, void* buffer) {
  return guarded(__func__, [&] { usable(comm).deregister_buffer(static_cast<std::byte*>(buffer)); });
}

weft_status weft_get_device_team(weft_comm* comm, weft_device_team* team) {
  return guarded(__func__, [&] {
    constexpr size_t kFirstSize = offsetof(weft_device_team, watch) + sizeof(void*);
    const auto write = [&](const weft_device_team& current) {
      write_info(std::as_bytes(std::span(&current, 1)), kFirstSize, "weft_device_team", team);
    };
    write({});  // a bad argument is refused before the peers are met
    write(usable(comm).device_team());
  });
}

weft_status weft_get_peer_buffer(weft_comm* comm, const void* address, weft_peer_buffer* buffer) {
  return guarded(__func__, [&] {
    constexpr size_t kFirstSize = offsetof(weft_peer_buffer, bytes) + sizeof(size_t);
    const auto [window, offset, common_bytes] =
        usable(comm).buffers().window_at(static_cast<const std::byte*>(address));
    const std::vector<std::byte*>& parts = window->parts();
    const weft_peer_buffer current{
        .rank = static_cast<int>(std::ranges::find(parts, window->mine()) - parts.begin()),
        .size = static_cast<int>(parts.size()),
        .parts = reinterpret_cast<void* const*>(parts.data()),
        .device_parts = reinterpret_cast<void* const*>(window->list()),
        .offset = offset,
        .bytes = common_bytes};
    write_info(std::as_bytes(std::span(&current, 1)), kFirstSize, "weft_peer_buffer", buffer);
  });
}

const char* weft_version(void) { return WEFT_VERSION; }
