#include "tests/bindings/mpi/program.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <map>
#include <thread>
#include <vector>

namespace weft::testing {
namespace {

int sum_of(int value, MPI_Comm comm, MPI_Op op = MPI_SUM) {
  int sum = 0;
  MPI_Allreduce(&value, &sum, 1, MPI_INT, op, comm);
  return sum;
}

int class_of(int error) {
  int kind = MPI_SUCCESS;
  MPI_Error_class(error, &kind);
  return kind;
}

void pass_on() {
  MPI_Op add = MPI_OP_NULL;
  MPI_Op_create(
      [](void* in, void* sum, int*, MPI_Datatype*) { *static_cast<int*>(sum) += *static_cast<int*>(in); }, 1,
      &add);
  require(sum_of(1, MPI_COMM_WORLD, add) == 3, "a user's operator");
  require(sum_of(5, MPI_COMM_SELF) == 5, "one rank");

  const bool alone = world_rank() == 0;
  MPI_Comm side = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, alone, 0, &side);
  MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, alone, 0, &inter);
  require(sum_of(1, inter) == (alone ? 2 : 1), "an inter-communicator");

  int value = 0;
  MPI_Datatype nothing = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(0, MPI_INT, &nothing);
  MPI_Type_commit(&nothing);
  MPI_Bcast(&value, alone ? 1 : 9, nothing, 0, MPI_COMM_WORLD);

  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  require(class_of(MPI_Bcast(&value, 1, MPI_INT, 3, MPI_COMM_WORLD)) == MPI_ERR_ROOT, "a bad root");
  require(class_of(MPI_Bcast(&value, -1, MPI_INT, 0, MPI_COMM_WORLD)) == MPI_ERR_COUNT, "a bad count");
  require(class_of(MPI_Bcast(&value, 1, MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD)) == MPI_ERR_TYPE, "a bad type");
}

// The send ends only if MPI makes progress inside the receiver's barrier, though it has an unasked-for
// message waiting and is not on the main thread.
void progress() {
  std::thread([] {
    std::vector<char> message(8 << 20);
    const auto bytes = static_cast<int>(message.size());
    if (world_rank() == 0) {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Probe(1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      MPI_Irecv(message.data(), bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
      MPI_Barrier(MPI_COMM_WORLD);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      MPI_Recv(nullptr, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      return;
    }
    if (world_rank() == 1) {
      MPI_Send(nullptr, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      MPI_Ssend(message.data(), bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }).join();
}

int open_descriptors() {
  int open = 0;
  for (int descriptor = 0; descriptor < 1024; ++descriptor) open += ::fcntl(descriptor, F_GETFD) >= 0;
  return open;
}

void communicators() {
  int after_first = 0;
  for (int round = 0; round < 10; ++round) {
    std::array<MPI_Comm, 2> made{};
    MPI_Comm_dup(MPI_COMM_WORLD, made.data());
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank(), &made[1]);
    std::array<int, 2> roots{world_rank(), world_rank()};
    std::array<std::thread, 2> threads;
    for (const int index : {0, 1})
      threads[index] = std::thread(MPI_Bcast, &roots[index], 1, MPI_INT, 0, made[index]);
    for (std::thread& thread : threads) thread.join();
    require(roots == std::array{0, 2}, "two communicators, from two threads");
    for (MPI_Comm& comm : made) MPI_Comm_free(&comm);
    if (round == 0) after_first = open_descriptors();
  }
  require(open_descriptors() < after_first + 9, "a freed communicator's descriptors");

  // Libraries such as PETSc clean up this way.
  const auto last_call = [](MPI_Comm, int, void*, void*) -> int { return MPI_Barrier(MPI_COMM_WORLD); };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, last_call, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

void many_communicators() {
  std::array<MPI_Comm, 70> all{};
  for (MPI_Comm& comm : all) {
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    require(sum_of(1, comm) == 3, "a sum on one of many communicators");
  }
  MPI_Comm_free(all.data());
  MPI_Comm_dup(MPI_COMM_WORLD, all.data());
  MPI_Barrier(all.front());
}

int mismatch() {
  std::array<int, 2> values{};
  return MPI_Allreduce(MPI_IN_PLACE, values.data(), world_rank() == 2 ? 2 : 1, MPI_INT, MPI_SUM,
                       MPI_COMM_WORLD);
}

int handled = MPI_SUCCESS;
void handle(MPI_Comm* /*comm*/, int* error, ...) { handled = *error; }

void handled_mismatch() {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(handle, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  const int error = mismatch();
  require(error == handled && error != MPI_SUCCESS, "the error handler");
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(error, text.data(), &length);
  std::puts(text.data());
}

// On rank 1, Weft cannot open its socket.
void no_descriptors() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  PMPI_Barrier(comm);
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit none{3, limit.rlim_max};
  if (world_rank() == 1) ::setrlimit(RLIMIT_NOFILE, &none);
  require(sum_of(1, comm) == 3 && sum_of(2, comm) == 6, "sums without Weft");
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

// Of the three orders, only (a + b) + c gives 1.
void tree_order() {
  for (const int count : {1, 100'000}) {
    std::vector<float> values(count, std::array{1e8F, -1e8F, 1.0F}.at(world_rank()));
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    require(values == std::vector<float>(count, 1), "the tree's sum");
  }
}

void left_to_mpi() {
  MPI_Comm world = MPI_COMM_WORLD;
  std::array<MPI_Request, 2> requests{};
  float value = 1;
  float sum = 0;
  int count = 1;
  MPI_Exscan(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, world);
  for (int call = 0; call < 2; ++call) MPI_Scan(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_SUM, world);
  MPI_Ireduce(&value, &sum, 1, MPI_FLOAT, MPI_SUM, 0, world, requests.data());
  MPI_Ibarrier(world, &requests[1]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  require(world_rank() != 0 || sum == 1 + 3 + 6, "a reduce of the results of two scans");
}

void young_communicators() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank(), &comm);
  require(sum_of(1, comm) == 3, "a sum on a young communicator");
  const auto start_and_wait = [&] {
    int value = 1;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    require(value == 3, "a non-blocking sum");
  };
  start_and_wait();
  std::vector<char> data(12 << 20);
  for (int call = 0; call < 8; ++call)
    MPI_Bcast(data.data(), static_cast<int>(data.size()), MPI_CHAR, 0, comm);
  require(sum_of(1, comm) == 3, "a sum once Weft has started");
  start_and_wait();
}

// MPI gives a freed communicator's handle to the next.
void calls_while_freeing() {
  const auto last_call = [](MPI_Comm comm, int, void*, void*) -> int {
    MPI_Barrier(comm);
    return MPI_Barrier(comm);
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, last_call, &key, nullptr);
  for (const bool is_used_first : {true, false}) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, key, nullptr);
    if (is_used_first) MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Comm_split(MPI_COMM_WORLD, world_rank() == 0, 0, &comm);
    require(sum_of(1, comm) == (world_rank() == 0 ? 1 : 2), "a sum on the next communicator");
    MPI_Comm_free(&comm);
  }
}

void own_counts_differ() {
  std::array<int, 6> values{};
  MPI_Gather(values.data(), 1, MPI_INT, values.data(), 2, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);  // Open MPI 4's mpirun can hang if one rank aborts while others finalise
}

void each_its_own_root() {
  int value = 0;
  MPI_Bcast(&value, 1, MPI_INT, world_rank(), MPI_COMM_WORLD);
}

void uneven_mismatch() {
  std::array<int, 8> values{};
  const std::array counts{1, 1, 1};
  const std::array places{2, 4, 6};
  MPI_Gatherv(values.data(), world_rank() == 2 ? 2 : 1, MPI_INT, values.data(), counts.data(), places.data(),
              MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace

int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

int world_size() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

void require(bool holds, const std::string& what) {
  if (holds) return;
  std::fprintf(stderr, "wrong on rank %d: %s\n", world_rank(), what.c_str());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

}  // namespace weft::testing

int main(int argc, char** argv) {
  using namespace weft::testing;
  const std::map<std::string, void (*)()> scenarios{{"reductions", check_reductions},
                                                    {"datatypes", check_datatypes},
                                                    {"uneven", check_uneven_parts},
                                                    {"uneven-mismatch", uneven_mismatch},
                                                    {"own-counts", own_counts_differ},
                                                    {"freeing", calls_while_freeing},
                                                    {"own-roots", each_its_own_root},
                                                    {"operators", check_other_operators},
                                                    {"operators-in-order", check_operators_in_order},
                                                    {"non-blocking", check_non_blocking},
                                                    {"left-to-mpi", left_to_mpi},
                                                    {"young", young_communicators},
                                                    {"device-memory", check_device_memory},
                                                    {"pass-on", pass_on},
                                                    {"progress", progress},
                                                    {"communicators", communicators},
                                                    {"many-communicators", many_communicators},
                                                    {"mismatch", [] { mismatch(); }},
                                                    {"handled-mismatch", handled_mismatch},
                                                    {"no-descriptors", no_descriptors},
                                                    {"tree-order", tree_order}};
  const std::string name = argc == 2 ? argv[1] : "";
  const auto scenario = scenarios.find(name);
  if (scenario == scenarios.end()) return 2;
  int level = name == "communicators" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED;
  MPI_Init_thread(&argc, &argv, level, &level);
  scenario->second();
  return MPI_Finalize();
}
