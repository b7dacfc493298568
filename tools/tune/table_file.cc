#include "tools/tune/table_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "runtime/bootstrap/saved_tuning.h"
#include "support/log.h"
#include "support/text.h"
#include "tools/output_file.h"

namespace weft::tools {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFileWithoutHome = "weft-tuning.json";

// Closed to others whatever the umask, as jobs would not trust it otherwise.
void make_own_folder(const fs::path& folder) {
  fs::path above;
  for (const fs::path& name : folder) ::mkdir((above /= name).c_str(), 0700);
  check_tuning_folder(folder);
  if (::access(folder.c_str(), W_OK) != 0) fail_errno("write in " + folder.string());
}

// Leaves the folder for the number of ranks to save(): jobs that find one pay for an exchange.
std::optional<fs::path> prepare_saved_table(const JobShape& job) {
  try {
    const std::optional<fs::path> folder = tuning_folder();
    if (!folder) fail(ErrorCode::invalid_argument, "neither HOME nor XDG_STATE_HOME names a folder");
    make_own_folder(*folder);
    fs::path file = *folder / saved_table_name(job);
    if (fs::exists(file.parent_path())) make_own_folder(file.parent_path());
    return file;
  } catch (const Failure& failure) {
    warn("the table goes to {}, since it cannot be saved where jobs look: {}", kFileWithoutHome,
         printable(failure.what()));
    return std::nullopt;
  }
}

}  // namespace

TableFile::TableFile(const std::optional<std::string>& output, JobShape job) : job_(std::move(job)) {
  const std::optional<fs::path> saved = output ? std::nullopt : prepare_saved_table(job_);
  if (output && output->empty()) fail(ErrorCode::invalid_argument, "--output needs the name of a file");
  is_found_unasked_ = saved.has_value();
  path_ = saved ? *saved : fs::absolute(output.value_or(kFileWithoutHome));
  if (is_found_unasked_) return;
  const OutputFile can_be_written("--output", path_);
  read_earlier();
}

TuningTable TableFile::read_earlier() const {
  if (!is_found_unasked_) {
    if (!fs::is_regular_file(path_) || fs::is_empty(path_)) return {};
    return in_context("--output " + path_.string(),
                      [&] { return read_tuning_table(read_text_file(path_, kMaxTuningTableBytes)); });
  }
  if (!fs::exists(fs::symlink_status(path_))) return {};
  try {
    return read_saved_table(path_);
  } catch (const Failure&) {
    // It may be a later version's, so it is not simply overwritten.
    const std::string aside = path_.string() + ".unusable";
    fs::rename(path_, aside);
    warn("the earlier table cannot be used, and is now {}", printable(aside));
    return {};
  }
}

void TableFile::save(std::span<const TunedChoice> choices) const {
  if (is_found_unasked_) make_own_folder(path_.parent_path());
  TuningTable table = read_earlier();  // only now, as another run may have saved in the meantime
  const auto same = std::ranges::find(table.sections, job_, &TuningTable::Section::job);
  TuningTable::Section section{
      job_, overlay(same == table.sections.end() ? std::vector<TunedChoice>() : same->choices, choices)};
  std::erase_if(table.sections,
                [&](const TuningTable::Section& old) { return old.job.memory == job_.memory; });
  table.sections.push_back(std::move(section));
  OutputFile("the table", path_).write(write_tuning_table(table));
  if (is_found_unasked_) fs::permissions(path_, fs::perms::others_write, fs::perm_options::remove);
}

}  // namespace weft::tools
