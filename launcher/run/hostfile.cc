#include <algorithm>
#include <cctype>
#include <map>

#include "launcher/run/hosts.h"
#include "support/text.h"
#include "topology/host_list.h"
#include "topology/read/paste.h"

namespace weft::launcher {
namespace {

constexpr size_t kMostHosts = 100'000;
constexpr int kMostSlots = 100'000;

// Names reach mpirun's remote shell.
void check_name(std::string_view name) {
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  const auto is_allowed = [&](char letter) {
    return is_letter(letter) || letter == '.' || letter == '-' || letter == '_';
  };
  if (!name.empty() && is_letter(name.front()) && std::ranges::all_of(name, is_allowed)) return;
  fail(ErrorCode::invalid_argument, "'{:.80}' is not a host name{}", printable(name),
       name.find('@') == std::string_view::npos ? "" : "; set the user in ssh's configuration");
}

int parse_slots(std::string_view text) {
  const int slots = to_integer(text).value_or(-1);
  if (slots < 0 || slots > kMostSlots)
    fail(ErrorCode::invalid_argument, "'{:.40}' is not a number of slots", printable(text));
  return slots;
}

class HostTable {
 public:
  // "node[1-4]" or "node1:8"
  void add(std::string_view entry, std::optional<int> slots) {
    if (const size_t colon = entry.find(':'); colon != std::string_view::npos) {
      slots = parse_slots(entry.substr(colon + 1));
      entry = entry.substr(0, colon);
    }
    if (entry.empty()) check_name(entry);
    for (std::string& name : expand_host_list(entry, kMostHosts)) {
      check_name(name);
      const auto [place, is_new] = index_.try_emplace(to_lower(name), hosts_.size());
      if (is_new) {
        hosts_.push_back({std::move(name), slots});
      } else {
        std::optional<int>& sum = hosts_[place->second].slots;
        sum = std::min(kMostSlots, sum.value_or(1) + slots.value_or(1));
      }
      if (hosts_.size() > kMostHosts)
        fail(ErrorCode::invalid_argument, "there are more than {} hosts", kMostHosts);
    }
  }

  std::vector<JobHost> finish() && {
    if (hosts_.empty()) fail(ErrorCode::invalid_argument, "no host is named");
    return std::move(hosts_);
  }

 private:
  std::vector<JobHost> hosts_;
  std::map<std::string, size_t> index_;
};

// Before anything else, or "node1# the first" would look like a shell's prompt.
std::string without_comments(std::string_view text) {
  std::string kept;
  bool in_comment = false;
  for (const char letter : text) {
    in_comment = letter == '#' || (in_comment && letter != '\n' && letter != '\r');
    if (!in_comment) kept += letter;
  }
  return kept;
}

// "slots = 4" becomes "slots=4", and "node1 : 4" "node1:4".
std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  const auto joins = [](char letter) { return letter == '=' || letter == ':'; };
  for (const std::string_view word : split(line)) {
    if (words.empty() || !(joins(words.back().back()) || joins(word.front()))) words.emplace_back();
    words.back() += word;
  }
  return words;
}

void add_line(HostTable& table, std::string_view line) {
  const std::vector<std::string> words = words_of(line);
  std::optional<int> slots;
  std::optional<int> most;
  for (size_t at = 1; at < words.size(); ++at) {
    const size_t equals = words[at].find('=');
    const std::string key = equals == std::string::npos ? "" : to_lower(words[at].substr(0, equals));
    const std::string value = words[at].substr(equals + 1);
    if (key == "slots" || key == "cpu" || key == "count") {
      slots = parse_slots(value);
    } else if (key == "max_slots" || key == "max-slots") {
      most = parse_slots(value);
    } else if (key != "ifhn" && key != "binding") {  // MPICH's; Weft chooses both for itself
      fail(ErrorCode::invalid_argument, "expected slots=N after the host's name, not '{:.40}'", words[at]);
    }
  }
  table.add(words.front(), slots ? slots : most);
}

}  // namespace

std::vector<JobHost> parse_hostfile(std::string_view text) {
  HostTable table;
  const std::string clean = clean_paste(without_comments(text));
  for (Lines lines(clean); lines.next();) {
    in_context(fmt::format("line {}", lines.number()), [&] { add_line(table, lines.text()); });
  }
  return std::move(table).finish();
}

std::vector<JobHost> parse_host_list(std::string_view list) {
  HostTable table;
  size_t start = 0;
  bool in_brackets = false;
  for (size_t at = 0; at <= list.size(); ++at) {
    if (at < list.size() && (list[at] == '[' || list[at] == ']')) in_brackets = list[at] == '[';
    if (at < list.size() && (list[at] != ',' || in_brackets)) continue;
    if (const std::string_view entry = trim(list.substr(start, at - start)); !entry.empty())
      table.add(entry, std::nullopt);
    start = at + 1;
  }
  return std::move(table).finish();
}

}  // namespace weft::launcher
