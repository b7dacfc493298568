#include "bindings/mpi/communicator.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>
#include <weft/mpi.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <utility>

#include "bindings/preload/environment.h"
#include "bindings/preload/say.h"

namespace weft::mpi {
namespace {

// MPI's communicators cost next to nothing, and some programs keep thousands. Weft's hold memory and
// descriptors.
constexpr int kMostCommunicators = 64;
std::atomic<int> running = 0;

// Why this process cannot afford another, or null.
const char* lack_of_room() {
  if (is_reproducible()) return nullptr;
  if (running >= kMostCommunicators) return "it already serves 64 communicators";
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const int lowest_free = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (lowest_free >= 0) ::close(lowest_free);
  const bool is_tight = lowest_free < 0 || static_cast<rlim_t>(lowest_free) > limit.rlim_cur / 2;
  return is_tight ? "half of the process's file descriptors are in use (ulimit -n)" : nullptr;
}

// To start Weft takes some milliseconds, so a communicator first runs on MPI for a few times as long. That is
// counted in bytes and not in time, so that a rerun repeats the bits. A call counts as
// the bytes that could move during its latency, most of which a stream of rooted calls hides.
constexpr size_t kBytesBeforeStart = size_t{64} << 20;
constexpr size_t kBytesOfACall = 8192;
constexpr size_t kBytesOfARootedCall = 1024;
bool starts_late = false;  // the ranks of MPI_COMM_WORLD have agreed on that

// No other is remembered: an attribute's callback can make calls on a communicator whose handle MPI is about
// to give to a new one.
std::atomic<Communicator*> world = nullptr;

bool is_within_world(MPI_Comm comm) {
  std::array<MPI_Group, 2> groups{};
  PMPI_Comm_group(comm, groups.data());
  PMPI_Comm_group(MPI_COMM_WORLD, &groups[1]);
  MPI_Group others = MPI_GROUP_NULL;
  PMPI_Group_difference(groups[0], groups[1], &others);
  int size = 0;
  PMPI_Group_size(others, &size);
  if (others != MPI_GROUP_EMPTY) PMPI_Group_free(&others);
  for (MPI_Group& group : groups) PMPI_Group_free(&group);
  return size == 0;
}

// An MPI library that takes device memory has loaded a driver by the end of MPI_Init.
bool has_gpu_driver() {
  static const bool has = std::ranges::any_of(
      std::array{"libcuda.so.1", "libhsa-runtime64.so.1", "libze_loader.so.1"},
      [](const char* driver) { return ::dlopen(driver, RTLD_LAZY | RTLD_NOLOAD) != nullptr; });
  return has;
}

// An error whose text is `message`. MPI has only so many codes, so one is reused. It has a class of its own,
// as MPICH 4.0 shows a wrong text for a code that was added to a predefined class.
int error_code_for(const std::string& message) {
  static const int code = [] {
    int kind = 0;
    int made = 0;
    const bool added =
        PMPI_Add_error_class(&kind) == MPI_SUCCESS && PMPI_Add_error_code(kind, &made) == MPI_SUCCESS;
    return added ? made : MPI_ERR_OTHER;
  }();
  if (code == MPI_ERR_OTHER) return code;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  PMPI_Add_error_string(code, message.substr(0, MPI_MAX_ERROR_STRING - 1).c_str());
  return code;
}

}  // namespace

int Communicator::attribute_key() {
  static const int key = [] {
    require_matching_library();
    const auto release = [](MPI_Comm, int, void* attribute, void*) -> int {
      const std::unique_ptr<std::shared_ptr<Communicator>> owner(
          static_cast<std::shared_ptr<Communicator>*>(attribute));
      if (owner->get() == world) world = nullptr;
      (*owner)->mpi_ = MPI_COMM_WORLD;
      return MPI_SUCCESS;
    };
    int made = MPI_KEYVAL_INVALID;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, release, &made, nullptr);
    return made;
  }();
  return key;
}

Communicator& Communicator::of(MPI_Comm mpi) {
  if (Communicator* const known = world; known != nullptr && mpi == MPI_COMM_WORLD) return *known;
  std::shared_ptr<Communicator>* owner = nullptr;
  int found = 0;
  throw_if_raised(PMPI_Comm_get_attr(mpi, attribute_key(), static_cast<void*>(&owner), &found));
  if (!found) {
    owner = new std::shared_ptr(std::make_shared<Communicator>(mpi));
    PMPI_Comm_set_attr(mpi, attribute_key(), owner);
  }
  return **owner;
}

// Reproducible mode needs every reduction, and a user who sets a timeout wants it for every call.
void Communicator::start_world() {
  int starts_at_once = is_reproducible() || !preload::setting("WEFT_TIMEOUT").empty();
  PMPI_Allreduce(MPI_IN_PLACE, &starts_at_once, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  Communicator& whole = of(MPI_COMM_WORLD);
  world = &whole;
  if (whole.route_ == Route::weft) whole.start();
  starts_late = !starts_at_once;
}

Communicator::Communicator(MPI_Comm mpi) : mpi_(mpi) {
  int is_inter = 0;
  PMPI_Comm_test_inter(mpi, &is_inter);
  PMPI_Comm_rank(mpi, &rank_);
  PMPI_Comm_size(mpi, &size_);
  route_ = is_inter ? Route::inter_communicator : size_ == 1 ? Route::one_rank : Route::weft;
  is_young_ = route_ == Route::weft && starts_late && is_within_world(mpi);
}

Communicator::~Communicator() {
  if (weft_) --running;
}

// The ranks count calls alike, but not always bytes, so they compare those now and then.
void Communicator::grow_older() {
  constexpr uint64_t kFirstCheck = 4;
  constexpr uint64_t kCallsBetweenChecks = 1024;
  ++young_calls_;
  if (young_calls_ < kFirstCheck ||
      (!std::has_single_bit(young_calls_) && young_calls_ % kCallsBetweenChecks != 0))
    return;
  uint64_t most = young_bytes_ + kBytesOfACall;
  throw_if_raised(PMPI_Allreduce(MPI_IN_PLACE, &most, 1, MPI_UINT64_T, MPI_MAX, mpi_));
  is_young_ = most < kBytesBeforeStart;
  if (!is_young_) start();
}

Route Communicator::enter_unstarted(size_t bytes, bool has_root) {
  if (is_young_) {
    young_bytes_ += bytes + (has_root ? kBytesOfARootedCall : kBytesOfACall);
    return Route::young;
  }
  if (!start_failure_) start();
  if (start_failure_) raise(start_failure_->message);
  return route_;
}

void Communicator::start() {
  const bool has_driver = has_gpu_driver();  // before Weft looks for GPUs
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int length = 0;
  PMPI_Comm_get_name(mpi_, name.data(), &length);

  preload::StartUp start_up(rank_, size_, [&](const void* mine, void* all, size_t bytes) {
    const auto count = static_cast<int>(bytes);
    return PMPI_Allgather(mine, count, MPI_BYTE, all, count, MPI_BYTE, mpi_) == MPI_SUCCESS;
  });
  const char* const lack = lack_of_room();
  // Weft waits only inside the program's MPI calls, so this thread may call MPI at any thread level.
  if (start_up.agree(lack ? WEFT_ERROR_SYSTEM : WEFT_OK, lack ? lack : ""))
    weft_ = start_up.init({.name = name.data(), .progress = [](void*) { weft_mpi_poll(); }});
  start_failure_ = start_up.conclude("MPI");
  if (!weft_ && !start_failure_) route_ = Route::not_started;
  if (!weft_) return;
  ++running;
  int may_have_devices = has_driver;
  // Through MPI, so that Weft numbers the calls as the program does.
  PMPI_Allreduce(MPI_IN_PLACE, &may_have_devices, 1, MPI_INT, MPI_MAX, mpi_);
  may_have_devices_ = may_have_devices;
}

bool Communicator::ask_about_devices(const Buffer& in, const Buffer& out) const {
  int32_t any = in.is_on_device() || out.is_on_device();
  check(weft_all_reduce(weft(), &any, &any, 1, WEFT_INT32, WEFT_BOR, WEFT_HOST));
  return any != 0;
}

Route Communicator::refuse_own_counts(size_t sent, size_t expected) {
  if (const Route route = enter(0, false); route != Route::weft) return route;
  refuse_counts(rank_, sent, expected);
}

void Communicator::refuse_counts(int sender, size_t sent, size_t expected) const {
  raise("rank " + std::to_string(sender) + " of the communicator sends " + std::to_string(sent) +
        " bytes to its rank " + std::to_string(rank_) + ", which expects " + std::to_string(expected) +
        ". The counts of the two must match");
}

void Communicator::raise(const std::string& message) const {
  // The default handler cuts long messages short, or aborts the job before they are out.
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  PMPI_Comm_get_errhandler(mpi_, &handler);
  if (handler != MPI_ERRORS_RETURN) preload::say(message);
  PMPI_Errhandler_free(&handler);

  const int code = error_code_for(message);
  PMPI_Comm_call_errhandler(mpi_, code);
  throw Raised(code);
}

void require_matching_library() {
#ifdef OPEN_MPI
  constexpr bool kBuiltForOpenMpi = true;
#else
  constexpr bool kBuiltForOpenMpi = false;
#endif
  std::string version(1 << 16, '\0');  // the limit differs too
  int length = 0;
  PMPI_Get_library_version(version.data(), &length);
  if (version.starts_with("Open MPI") == kBuiltForOpenMpi) return;
  version.resize(version.find_first_of(std::string_view(",\n\0", 3)));
  // Libraries that derive from Open MPI go by other names.
  if (kBuiltForOpenMpi && version.find("MPICH") == std::string::npos && !version.starts_with("Intel")) return;
  preload::say(std::string("libweft-mpi.so was built for ") + (kBuiltForOpenMpi ? "Open MPI" : "MPICH") +
               ", but this program runs on '" + version +
               "'. Build Weft with that library's mpicc as MPI_C_COMPILER");
  std::_Exit(EXIT_FAILURE);
}

}  // namespace weft::mpi
