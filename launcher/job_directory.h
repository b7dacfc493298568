// Each job has a directory that only its user can read. It tells `weft status`, on any host that shares it,
// where the coordinator is; and after a failure it keeps the records.
#pragma once

#include <filesystem>
#include <optional>

#include "launcher/job_state.h"
#include "support/file_descriptor.h"

namespace weft::launcher {

// WEFT_JOBS_DIR, else weft/jobs in XDG_STATE_HOME or ~/.local/state.
std::filesystem::path jobs_folder();
// "20260314-091502-3f2a"
std::string new_job_id();

class JobDirectory {
 public:
  // If it cannot be made, this warns, and the job goes on without.
  JobDirectory(std::string id, const Contact& contact);
  JobDirectory(const JobDirectory&) = delete;
  JobDirectory& operator=(const JobDirectory&) = delete;
  ~JobDirectory() { close(); }

  // Shows that the job has ended.
  void close();

  const std::string& id() const { return id_; }
  // Empty without one.
  const std::filesystem::path& path() const { return path_; }

  // For as long as the job runs.
  void write(const JobRecord& record);
  // For afterwards too. Only the newest jobs' records stay. False, with a warning, if it cannot be written.
  bool keep(const JobRecord& record);

 private:
  bool store(const char* name, const JobRecord& record);

  std::string id_;
  std::filesystem::path path_;
  FileDescriptor contact_;  // locked, to show that the job lives
};

// The lock that a running job holds on its directory, as a supervisor sees it.
class JobLock {
 public:
  // While the job is known to run. If the lock does not show then, locks do not reach this host.
  explicit JobLock(std::filesystem::path job);
  // Removes what the end of the coordinator should have, if that is sure to have ended.
  void tidy_if_released() const;

 private:
  std::filesystem::path job_;
  bool was_held_;
};

// This user's, the oldest first. Those whose coordinator has died on this host are tidied on the way.
std::vector<std::filesystem::path> list_jobs();

// Whether it has a contact.
bool is_running(const std::filesystem::path& job);

// Unset if the job has none. They throw ErrorCode::invalid_argument for a damaged file, and for a contact
// that another user could have written.
std::optional<Contact> read_contact(const std::filesystem::path& job);
std::optional<JobRecord> read_record(const std::filesystem::path& job);

}  // namespace weft::launcher
