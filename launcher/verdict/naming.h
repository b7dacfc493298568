// Gives the wording of a finding the names that its readers know processes and communicators by.
#pragma once

#include "control/messages.h"
#include "control/wording.h"
#include "launcher/verdict/job_view.h"

namespace weft::launcher {

std::string describe_communicator(const JobView& job, uint64_t communicator);

// "GPU 0000:1B:00.0, which has had Xid 79"; empty without one.
std::string describe_gpu(const Member& member);

// For the ranks of a communicator, in their numbering. A process outside it goes by its rank in the job.
control::Verdict word_verdict(const JobView& job, const Finding& finding, uint64_t communicator,
                              const std::string& timeout_name = {});

// For the launcher's output and the job's record, in the job's numbering.
Judgement word_judgement(const JobView& job, const Finding& finding);

}  // namespace weft::launcher
