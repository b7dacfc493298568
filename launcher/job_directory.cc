#include "launcher/job_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>

#include "control/settings.h"
#include "control/tcp.h"
#include "launcher/wire/protobuf.h"
#include "support/log.h"
#include "support/text.h"
#include "topology/live/processors.h"
#include "topology/read/paste.h"

namespace weft::launcher {
namespace {

namespace fs = std::filesystem;

// Only files of these names are ever removed, whatever WEFT_JOBS_DIR points at.
constexpr const char* kContact = "weft-contact.json";
constexpr const char* kLatest = "weft-latest.json";
constexpr const char* kRecord = "weft-record.json";
constexpr const char* kUnfinished = "weft-unfinished";

constexpr size_t kMostKept = 20;

bool exists_in(const fs::path& job, const char* name) { return ::access((job / name).c_str(), F_OK) == 0; }

// Readers see the whole file or none, and it is locked from the start.
FileDescriptor write_file(const fs::path& job, const char* name, std::string_view text) {
  const fs::path unfinished = job / kUnfinished;
  FileDescriptor file(::open(unfinished.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600),
                      "write in " + job.string());
  ::flock(file.get(), LOCK_EX | LOCK_NB);
  while (!text.empty()) {
    const ssize_t written = ::write(file.get(), text.data(), text.size());
    if (written < 0) fail_errno("write in " + job.string());
    text.remove_prefix(written);
  }
  fs::rename(unfinished, job / name);
  return file;
}

void make_private_directory(const fs::path& job) {
  // A job that ends removes the folders above if they are empty, and may do so between these two steps.
  for (int attempt = 0; ::mkdir(job.c_str(), 0700) != 0 && errno != EEXIST; ++attempt) {
    if (errno != ENOENT || attempt == 10) fail_errno("create " + job.string());
    std::error_code ignored;
    fs::create_directories(job.parent_path(), ignored);
  }
  struct stat status{};
  if (::lstat(job.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid() ||
      (status.st_mode & 077) != 0) {
    fail(ErrorCode::system, "{} is not this user's alone", job.string());
  }
}

template <class T>
std::optional<T> read_file(const fs::path& file) {
  if (::access(file.c_str(), F_OK) != 0) return std::nullopt;
  return in_context(file.string(), [&] { return from_stored<T>(clean_paste(read_text_file(file))); });
}

// Locks may not reach across hosts, so only this host's jobs are judged.
bool is_abandoned(const fs::path& job) {
  const FileDescriptor file(::open((job / kContact).c_str(), O_RDWR | O_CLOEXEC));
  if (!file || ::flock(file.get(), LOCK_EX | LOCK_NB) != 0) return false;
  try {
    return read_contact(job).value_or(Contact{}).host == this_host_name();
  } catch (const Failure&) {
    return false;
  }
}

}  // namespace

fs::path jobs_folder() {
  if (const std::string& given = process_settings().jobs_dir; !given.empty()) return fs::absolute(given);
  const char* state = std::getenv("XDG_STATE_HOME");
  if (state != nullptr && *state == '/') return fs::path(state) / "weft/jobs";
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home != '/')
    return fs::temp_directory_path() / fmt::format("weft-{}/jobs", ::geteuid());
  return fs::path(home) / ".local/state/weft/jobs";
}

std::string new_job_id() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y%m%d-%H%M%S-", ::localtime_r(&now, &local));
  return text.data() + control::random_text(1).substr(0, 6);
}

JobDirectory::JobDirectory(std::string id, const Contact& contact) : id_(std::move(id)) {
  try {
    list_jobs();
    const fs::path job = jobs_folder() / id_;
    make_private_directory(job);
    path_ = job;
    contact_ = write_file(path_, kContact, to_stored(contact));
  } catch (const std::exception& error) {
    warn("{}; `weft status` will not find this job. Set WEFT_JOBS_DIR to a folder that you can write",
         error.what());
  }
}

JobDirectory::~JobDirectory() {
  contact_ = {};  // NFS keeps a removed file, and so its directory, while it is open
  if (!path_.empty()) tidy_job_directory(path_);
}

void JobDirectory::write(const JobRecord& record) { store(kLatest, record); }

bool JobDirectory::keep(const JobRecord& record) {
  if (!store(kRecord, record)) return false;
  std::vector<fs::path> ended = list_jobs();
  std::erase_if(ended, [](const fs::path& job) { return exists_in(job, kContact); });
  for (size_t index = 0; index + kMostKept <= ended.size(); ++index) {
    ::unlink((ended[index] / kRecord).c_str());
    ::rmdir(ended[index].c_str());
  }
  return true;
}

bool JobDirectory::store(const char* name, const JobRecord& record) {
  if (!contact_) return false;
  try {
    write_file(path_, name, to_stored(record));
    return true;
  } catch (const std::exception& error) {
    if (name == kRecord) warn("the job's records are lost: {}", error.what());
    return false;
  }
}

void tidy_job_directory(const fs::path& job) {
  for (const char* name : {kLatest, kUnfinished, kContact}) ::unlink((job / name).c_str());
  const fs::path folder = job.parent_path();
  if (::rmdir(job.c_str()) == 0 && process_settings().jobs_dir.empty() && ::rmdir(folder.c_str()) == 0) {
    ::rmdir(folder.parent_path().c_str());
  }
}

std::vector<fs::path> list_jobs() {
  std::vector<std::pair<fs::file_time_type, fs::path>> jobs;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(jobs_folder(), error)) {
    const fs::path& job = entry.path();
    if (is_abandoned(job)) tidy_job_directory(job);
    const fs::file_time_type time =
        fs::last_write_time(job / (exists_in(job, kContact) ? kContact : kRecord), error);
    if (!error) jobs.emplace_back(time, job);
  }
  std::ranges::sort(jobs);
  std::vector<fs::path> paths;
  paths.reserve(jobs.size());
  for (auto& [time, job] : jobs) paths.push_back(std::move(job));
  return paths;
}

std::optional<Contact> read_contact(const fs::path& job) { return read_file<Contact>(job / kContact); }

std::optional<JobRecord> read_record(const fs::path& job) {
  const fs::path file = fs::is_regular_file(job) ? job : job / (exists_in(job, kLatest) ? kLatest : kRecord);
  std::optional<JobRecord> record = read_file<JobRecord>(file);
  const auto is_out_of_range = [](const Member& member) {
    return member.rank < 0 || member.rank >= member.size;
  };
  if (record && std::ranges::any_of(record->members, is_out_of_range)) {
    fail(ErrorCode::invalid_argument, "{}: is damaged: a rank is outside its communicator",
         printable(file.string()));
  }
  return record;
}

}  // namespace weft::launcher
