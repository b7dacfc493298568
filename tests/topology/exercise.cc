#include "tests/topology/exercise.h"

#include "support/error.h"
#include "topology/json.h"
#include "topology/model/tiers.h"
#include "topology/write/writers.h"

namespace weft::testing {
namespace {

template <class Work>
bool accepts(Work work) {
  try {
    work();
    return true;
  } catch (const Failure& failure) {
    if (failure.code() != ErrorCode::invalid_argument) throw;
    return false;
  }
}

}  // namespace

bool exercise(const std::function<Inventory()>& read) {
  std::optional<Topology> made;
  if (!accepts([&] { made.emplace(read()); }) || !made) return false;
  const Topology& topology = *made;

  std::string shown = to_text(topology) + to_dot(topology);
  for (const Warning& warning : find_warnings(topology)) shown += to_string(warning);
  accepts([&] { shown += to_slurm(topology); });
  if (shown.find_first_of("\x1b\r\a") != std::string::npos)
    fail(ErrorCode::internal, "a control character reached the output");
  if (topology.host_count() > 0)
    static_cast<void>(Tiers(topology, MemoryKind::gpu, fill_hosts(topology, topology.host_count())));

  // Bytes that are not UTF-8 are replaced, so only the second reading has to be equal.
  const Topology again(from_json(to_json(topology)));
  if (again.summary() != topology.summary() || Topology(from_json(to_json(again))) != again)
    fail(ErrorCode::internal, "the JSON does not read back equal");
  return true;
}

}  // namespace weft::testing
