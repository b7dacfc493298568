#include "runtime/bootstrap/saved_tuning.h"

#include <fcntl.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "support/file_descriptor.h"
#include "support/log.h"
#include "support/text.h"
#include "support/user_files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

fs::path ranks_folder_name(int ranks) { return fmt::format("{}-ranks", ranks); }

void check_trusted(const struct stat& status) {
  if (!is_own(status, 0))
    fail(ErrorCode::invalid_argument, "it belongs to another user, so it is not trusted");
  if (!is_own(status, S_IWOTH))
    fail(ErrorCode::invalid_argument, "anybody can write to it, so it is not trusted");
}

// Each of a job's communicators looks for tables, and would say the same.
void warn_of_unused_table(const std::string& reason) {
  static std::mutex mutex;
  static std::set<std::string> said;
  const std::scoped_lock lock(mutex);
  if (said.insert(reason).second) warn("saved tuning is not used: {}", printable(reason));
}

// In the order of their names. Drafts have another ending.
std::set<fs::path> tables_in(const fs::path& folder) {
  check_tuning_folder(folder.parent_path());
  check_tuning_folder(folder);
  std::set<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == ".json") files.insert(entry.path());
  }
  return files;
}

}  // namespace

bool is_tuning_off(std::string_view setting) { return to_lower(setting) == kTuningOff; }

std::optional<fs::path> tuning_folder() {
  const std::optional<fs::path> state = state_folder();
  return state ? std::optional(*state / "tuning") : std::nullopt;
}

fs::path saved_table_name(const JobShape& job) {
  return ranks_folder_name(job.ranks) / fmt::format("{}-{}.json", job.memory, job.hash());
}

void check_tuning_folder(const fs::path& folder) {
  in_context(folder.string(), [&] {
    struct stat status{};
    if (::stat(folder.c_str(), &status) != 0) fail_errno("open it");
    check_trusted(status);
  });
}

// What is checked is what has been opened, so nothing can be swapped in between.
TuningTable read_saved_table(const fs::path& file) {
  return in_context(file.string(), [&] {
    const FileDescriptor opened(::open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC), "open it");
    struct stat status{};
    if (::fstat(opened.get(), &status) != 0 || !S_ISREG(status.st_mode))
      fail(ErrorCode::invalid_argument, "it is not a plain file");
    check_trusted(status);
    return read_tuning_table(
        read_text_file(fmt::format("/proc/self/fd/{}", opened.get()), kMaxTuningTableBytes));
  });
}

bool has_saved_tables(int ranks) {
  const std::optional<fs::path> folder = tuning_folder();
  std::error_code out_of_reach;
  return folder && fs::is_directory(*folder / ranks_folder_name(ranks), out_of_reach);
}

TuningTable read_saved_tables(int ranks) {
  const std::optional<fs::path> top = tuning_folder();
  if (!top || !has_saved_tables(ranks)) return {};
  const fs::path folder = *top / ranks_folder_name(ranks);
  TuningTable all;
  try {
    for (const fs::path& file : tables_in(folder)) {
      try {
        std::ranges::move(read_saved_table(file).sections, std::back_inserter(all.sections));
      } catch (const Failure& failure) {
        warn_of_unused_table(failure.what());
      }
    }
    // They travel to the other ranks as one table.
    if (write_tuning_table(all).size() > kMaxTuningTableBytes)
      fail(ErrorCode::invalid_argument,
           "{} holds more than {} of tables; remove those that you no longer need", folder.string(),
           format_bytes(kMaxTuningTableBytes));
  } catch (const std::runtime_error& error) {
    warn_of_unused_table(error.what());
    return {};
  }
  return all;
}

std::vector<TunedChoice> saved_choices_for(const TuningTable& saved, const JobShape& job, bool warns) {
  const auto exact = std::ranges::find(saved.sections, job, &TuningTable::Section::job);
  if (exact != saved.sections.end()) return exact->choices;
  // Other tables are simply for other jobs, and deserve no warning.
  const auto stale = std::ranges::find_if(saved.sections, [&](const TuningTable::Section& section) {
    JobShape with_these_links = section.job;
    with_these_links.tiers = job.tiers;
    return with_these_links == job;
  });
  if (warns && stale != saved.sections.end()) {
    warn_of_unused_table(
        fmt::format("{} is stale: it was measured on other links than this job has. Run weft tune again",
                    (tuning_folder().value_or("") / saved_table_name(stale->job)).string()));
  }
  return {};
}

}  // namespace weft
