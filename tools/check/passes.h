// Rank 0's loop: measures and judges, once or for the length of a burn-in.
#pragma once

#include "tools/check/report/report.h"
#include "tools/check/survey/survey.h"

namespace weft::checking {

struct PassOptions {
  SurveyOptions survey;
  Seconds duration{0};
  bool quiet = false;
  // Between the passes of a burn-in, so that even SIGKILL leaves a report.
  std::function<void(const Report&)> save = [](const Report&) {};
};

// Fills in the measurements and the verdict of a report that has its layout and standards.
void run_passes(const PassOptions& options, const RunRound& run_round, Report& report);

}  // namespace weft::checking
