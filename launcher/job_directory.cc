#include "launcher/job_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "control/settings.h"
#include "launcher/wire/protobuf.h"
#include "support/log.h"
#include "support/random.h"
#include "support/text.h"
#include "support/user_files.h"
#include "topology/discover/processors.h"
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
  ::unlink(unfinished.c_str());
  FileDescriptor file(::open(unfinished.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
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

// Those above the jobs' folder may be a colleague's, as a project's is. Their owner can at most put another
// of this user's directories in a job's place.
void check_folders_above(const fs::path& job) {
  std::error_code has_just_ended;
  const fs::path jobs = fs::canonical(job, has_just_ended).parent_path();
  for (fs::path folder = jobs; folder.has_relative_path(); folder = folder.parent_path()) {
    struct stat status{};
    if (::stat(folder.c_str(), &status) != 0) continue;
    if ((status.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH)
      fail(ErrorCode::invalid_argument, "anybody can replace what is in {}, until `chmod +t` forbids it",
           folder.string());
    if (folder == jobs && status.st_uid != 0 && !is_own(status, 0))
      fail(ErrorCode::invalid_argument, "{} belongs to another user", folder.string());
  }
}

void make_private_directory(const fs::path& job) {
  // A job that ends removes the folders above if they are empty, and may do so between these two steps.
  for (int attempt = 0; ::mkdir(job.c_str(), 0700) != 0 && errno != EEXIST; ++attempt) {
    if (errno != ENOENT || attempt == 10) fail_errno("create " + job.string());
    fs::path above;
    for (const fs::path& name : job.parent_path())
      ::mkdir((above /= name).c_str(), 0755);  // whatever the umask
  }
  struct stat status{};
  if (::lstat(job.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || !is_own(status, 077))
    fail(ErrorCode::system, "{} is not this user's alone", job.string());
}

template <class T>
T parse(const fs::path& name, const std::string& source) {
  return in_context(name.string(), [&] { return from_stored<T>(clean_paste(read_text_file(source))); });
}

enum class Lock { held, released, unknown };

Lock lock_of(const fs::path& job) {
  const FileDescriptor file(::open((job / kContact).c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  if (!file) return Lock::unknown;
  // Shared, so that those who only look do not see each other.
  if (::flock(file.get(), LOCK_SH | LOCK_NB) == 0) return Lock::released;
  return errno == EWOULDBLOCK ? Lock::held : Lock::unknown;
}

void tidy_job_directory(const fs::path& job) {
  for (const char* name : {kLatest, kUnfinished, kContact}) ::unlink((job / name).c_str());
  const fs::path folder = job.parent_path();
  if (::rmdir(job.c_str()) == 0 && process_settings().jobs_dir.empty() && ::rmdir(folder.c_str()) == 0) {
    ::rmdir(folder.parent_path().c_str());
  }
}

// Locks may not reach across hosts, so only this host's jobs are judged.
bool is_abandoned(const fs::path& job) {
  if (lock_of(job) != Lock::released) return false;
  try {
    return read_contact(job).value_or(Contact{}).host == this_host_name();
  } catch (const Failure&) {
    return false;
  }
}

}  // namespace

fs::path jobs_folder() {
  if (const std::string& given = process_settings().jobs_dir; !given.empty()) return fs::absolute(given);
  if (const std::optional<fs::path> state = state_folder()) return *state / "jobs";
  return fs::temp_directory_path() / fmt::format("weft-{}/jobs", ::geteuid());
}

std::string new_job_id() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y%m%d-%H%M%S-", ::localtime_r(&now, &local));
  return text.data() + random_text(1).substr(0, 6);
}

JobDirectory::JobDirectory(std::string id, const Contact& contact) : id_(std::move(id)) {
  try {
    list_jobs();
    const fs::path job = jobs_folder() / id_;
    make_private_directory(job);
    path_ = job;
    check_folders_above(job);
    contact_ = write_file(path_, kContact, to_stored(contact));
  } catch (const std::exception& error) {
    warn("{}; `weft status` will not find this job. Set WEFT_JOBS_DIR to a folder of your own", error.what());
  }
}

void JobDirectory::close() {
  contact_ = {};  // NFS keeps a removed file, and so its directory, while it is open
  if (!path_.empty()) tidy_job_directory(std::exchange(path_, {}));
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

JobLock::JobLock(fs::path job) : job_(std::move(job)), was_held_(lock_of(job_) == Lock::held) {}

void JobLock::tidy_if_released() const {
  if (was_held_ && lock_of(job_) == Lock::released) tidy_job_directory(job_);
}

std::vector<fs::path> list_jobs() {
  std::vector<std::pair<fs::file_time_type, fs::path>> jobs;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(jobs_folder(), error)) {
    const fs::path& job = entry.path();
    struct stat status{};
    if (::lstat(job.c_str(), &status) != 0 || !is_own(status, 0)) continue;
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

// What is checked is what has been opened, so nothing can be swapped in between.
std::optional<Contact> read_contact(const fs::path& job) {
  const FileDescriptor directory(::open(job.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  const FileDescriptor file(
      ::openat(directory.get(), kContact, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file && (errno == EMFILE || errno == ENFILE)) fail_errno("read " + job.string());
  if (!file && (!directory || errno == ENOENT)) return std::nullopt;
  struct stat of_directory{};
  struct stat of_file{};
  if (::fstat(directory.get(), &of_directory) != 0 || ::fstat(file.get(), &of_file) != 0 ||
      !is_own(of_directory, 022) || !is_own(of_file, 077) || !S_ISREG(of_file.st_mode)) {
    fail(ErrorCode::invalid_argument,
         "{} is not trusted, as it or its folder is not this user's alone. Remove it, or set WEFT_JOBS_DIR "
         "to a folder of your own",
         printable((job / kContact).string()));
  }
  check_folders_above(job);
  return parse<Contact>(job / kContact, fmt::format("/proc/self/fd/{}", file.get()));
}

bool is_running(const fs::path& job) { return exists_in(job, kContact); }

std::optional<JobRecord> read_record(const fs::path& job) {
  const fs::path file = fs::is_regular_file(job) ? job : job / (exists_in(job, kLatest) ? kLatest : kRecord);
  if (::access(file.c_str(), F_OK) != 0) return std::nullopt;
  JobRecord record = parse<JobRecord>(file, file);
  const auto is_out_of_range = [](const Member& member) {
    return member.rank < 0 || member.rank >= member.size;
  };
  if (std::ranges::any_of(record.members, is_out_of_range)) {
    fail(ErrorCode::invalid_argument, "{}: is damaged: a rank is outside its communicator",
         printable(file.string()));
  }
  return record;
}

}  // namespace weft::launcher
