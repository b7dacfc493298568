// When and how a report was made.
#pragma once

#include <ctime>
#include <string>

namespace weft::checking {

struct Provenance {
  // Of this process, as of now.
  static Provenance of_this_run();

  std::time_t date = 0;
  std::string version;
  std::string command;  // as a shell would take it

  // "2027-01-02T09:00:03Z, Weft 0.1.0: weft check --save run.json"
  std::string line() const;
};

// "2027-01-02T09:00:03Z"
std::string utc_time(std::time_t time);

}  // namespace weft::checking
