#include "bindings/mpi/communicator.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>
#include <weft/mpi.h>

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
  if (preload::is_reproducible()) return nullptr;
  if (running >= kMostCommunicators) return "it already serves 64 communicators";
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const int lowest_free = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (lowest_free >= 0) ::close(lowest_free);
  const bool is_tight = lowest_free < 0 || static_cast<rlim_t>(lowest_free) > limit.rlim_cur / 2;
  return is_tight ? "half of the process's file descriptors are in use (ulimit -n)" : nullptr;
}

int attribute_key() {
  static const int key = [] {
    require_matching_library();
    const auto release = [](MPI_Comm, int, void* attribute, void*) -> int {
      delete static_cast<Communicator*>(attribute);
      return MPI_SUCCESS;
    };
    int made = MPI_KEYVAL_INVALID;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, release, &made, nullptr);
    return made;
  }();
  return key;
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

Communicator* Communicator::of(MPI_Comm mpi) {
  Communicator* comm = nullptr;
  int found = 0;
  if (PMPI_Comm_get_attr(mpi, attribute_key(), static_cast<void*>(&comm), &found) != MPI_SUCCESS)
    return nullptr;
  if (found) return comm;
  comm = new Communicator(mpi);
  PMPI_Comm_set_attr(mpi, attribute_key(), comm);
  return comm;
}

Communicator::Communicator(MPI_Comm mpi) : mpi_(mpi) {
  int is_inter = 0;
  PMPI_Comm_test_inter(mpi, &is_inter);
  PMPI_Comm_rank(mpi, &rank_);
  PMPI_Comm_size(mpi, &size_);
  route_ = is_inter ? Route::inter_communicator : size_ == 1 ? Route::one_rank : Route::weft;
}

Communicator::~Communicator() {
  if (weft_) --running;
}

void Communicator::start() {
  if (route_ != Route::weft || std::exchange(started_, true)) return;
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
  if (weft_) ++running;
  start_failure_ = start_up.conclude("MPI");
  if (!weft_ && !start_failure_) route_ = Route::not_started;
}

int Communicator::raise(const std::string& message) const {
  // The default handler cuts long messages short, or aborts the job before they are out.
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  PMPI_Comm_get_errhandler(mpi_, &handler);
  if (handler != MPI_ERRORS_RETURN) preload::say(message);
  PMPI_Errhandler_free(&handler);

  const int code = error_code_for(message);
  PMPI_Comm_call_errhandler(mpi_, code);
  return code;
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
