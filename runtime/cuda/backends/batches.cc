#include "runtime/cuda/backends/batches.h"

#include <map>

namespace weft::cuda {

std::vector<std::vector<Transfer>> cut_into_batches(std::span<const Transfer> transfers, int rank, int ranks,
                                                    int most) {
  if (transfers.empty()) return {};
  if (std::ssize(transfers) <= most) return {{transfers.begin(), transfers.end()}};
  std::map<int, int> earlier_in_pipe;
  std::map<std::pair<int, int>, std::vector<Transfer>> by_turn;
  for (const Transfer& transfer : transfers) {
    const int distance =
        ((transfer.sends() ? transfer.peer() - rank : rank - transfer.peer()) + ranks) % ranks;
    by_turn[{earlier_in_pipe[transfer.key()]++, distance / (most / 2)}].push_back(transfer);
  }
  std::vector<std::vector<Transfer>> batches;
  batches.reserve(by_turn.size());
  for (auto& [turn, batch] : by_turn) batches.push_back(std::move(batch));
  return batches;
}

}  // namespace weft::cuda
