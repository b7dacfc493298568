#include "runtime/host/kernels/shared_team.h"

namespace weft::host {

SharedTeam::SharedTeam(std::span<Workspace> workspaces, int rank)
    : mailboxes(workspaces, rank),
      slots(workspaces, rank, &Workspace::slot_counters),
      filled_cells(workspaces, rank, &Workspace::filled_counters),
      folded_cells(workspaces, rank, &Workspace::folded_counters),
      workspaces_(workspaces),
      rank_(rank),
      cell_bytes_(kHostSliceBytes / std::max<size_t>(workspaces.size(), 1) / kHostShareGranule *
                  kHostShareGranule),
      sources_(workspaces.size()),
      outputs_(workspaces.size()),
      turns_(workspaces.size()) {}

}  // namespace weft::host
