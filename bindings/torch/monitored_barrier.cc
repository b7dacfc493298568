// As Gloo's: every rank reports to rank 0, which alone keeps the time, and answers with the first rank that
// is missing. Programs and PyTorch's tests look for some of Gloo's words in the errors.
#include "backend.h"

namespace weft::pytorch {
namespace {

constexpr int64_t kReportTag = kFirstOwnTag;
constexpr int64_t kAnswerTag = kFirstOwnTag + 1;
constexpr int kNobody = -1;
constexpr const char* kMonitoredBarrierTitle = "weft:monitored_barrier";

}  // namespace

void Backend::monitoredBarrier(const c10d::BarrierOptions& options, bool names_all) {
  using std::chrono::milliseconds;
  const milliseconds timeout = options.timeout == c10d::kUnsetTimeout ? group_->timeout() : options.timeout;
  const auto start = [&](c10::function_ref<void(Call&)> describe) {
    Call call(c10d::OpType::BARRIER, kMonitoredBarrierTitle);
    describe(call);
    return c10::static_intrusive_pointer_cast<HostWork>(launch(std::move(call), true));
  };
  const at::Tensor nothing = at::empty({0}, at::kInt);
  const at::Tensor first_missing = at::full({1}, kNobody, at::kInt);

  if (rank_ != 0) {
    const std::string failed = c10::str("Rank ", rank_,
                                        " successfully reached monitoredBarrier, but received errors while "
                                        "waiting for send/recv from rank 0: ");
    try {
      // Rank 0 may take the group's timeout to come, and then the barrier's to answer.
      start([&](Call& call) {
        call.send({0, kReportTag, nothing});
        call.receive({0, kAnswerTag, first_missing});
      })->wait(group_->timeout() + timeout);
    } catch (const c10::DistBackendError& error) {
      C10_THROW_ERROR(DistBackendError, failed + error.what_without_backtrace());
    }
    const int missing = first_missing.item<int>();
    TORCH_CHECK_WITH(DistBackendError, missing == kNobody, failed, "rank ", missing, " did not come in time",
                     group_->sentence_on_culprit(missing));
    return;
  }

  // A report that comes too late still has its receive, so the group stays in step.
  std::vector<c10::intrusive_ptr<HostWork>> reports;
  for (int peer = 1; peer < size_; ++peer)
    reports.push_back(start([&](Call& call) { call.receive({peer, kReportTag, nothing}); }));
  const auto begun = std::chrono::steady_clock::now();
  std::vector<int> missing;
  for (int peer = 1; peer < size_ && (missing.empty() || names_all); ++peer) {
    const auto waited = std::chrono::floor<milliseconds>(std::chrono::steady_clock::now() - begun);
    HostWork& report = *reports[peer - 1];
    report.completes_within(timeout - waited) ? void(report.wait(kNoTimeout)) : missing.push_back(peer);
  }

  if (!missing.empty()) first_missing.fill_(missing.front());
  const auto answers = start([&](Call& call) {
    for (int peer = 1; peer < size_; ++peer) call.send({peer, kAnswerTag, first_missing});
  });
  if (missing.empty()) return void(answers->wait(kNoTimeout));
  group_->explain_wait(
      c10::str("Rank 0 timed out in monitoredBarrier. ", names_all ? "Ranks " : "Rank ",
               c10::Join(", ", missing), " failed to pass monitoredBarrier in ", timeout.count(), " ms"),
      "", missing.front());
}

}  // namespace weft::pytorch
