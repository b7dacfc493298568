#include <arpa/inet.h>
#include <pwd.h>
#include <unistd.h>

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
// MPICH's and Open MPI's settings for what Weft finds out or chooses itself.
constexpr std::string_view kIgnoredKeys =
    "ifhn binding boards sockets sockets_per_board cores cores_per_socket";

bool is_ipv6(std::string_view text) {
  in6_addr address{};
  return text.find('\0') == std::string_view::npos &&
         ::inet_pton(AF_INET6, std::string(text).c_str(), &address) == 1;
}

// Names reach mpirun's remote shell.
void check_name(std::string_view name) {
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  const auto is_allowed = [&](char letter) {
    return is_letter(letter) || letter == '.' || letter == '-' || letter == '_';
  };
  if (!name.empty() && is_letter(name.front()) && std::ranges::all_of(name, is_allowed)) return;
  const bool chooses = name.starts_with('^') || name.starts_with('+');
  fail(ErrorCode::invalid_argument, "'{:.80}' is not a host name{}", printable(name),
       chooses ? "; Weft does not follow Open MPI's ^HOST and +nN, so list the hosts themselves" : "");
}

// Weft gives mpirun the hosts' names alone, so any other user or port has to come from ssh.
[[noreturn]] void refer_to_ssh(std::string_view host, std::string_view setting, std::string_view value) {
  fail(ErrorCode::invalid_argument,
       "Weft cannot pass the {} {:.40} on to ssh. Remove it here, and put the lines 'Host {:.80}' and '{} "
       "{:.40}' "
       "into ~/.ssh/config",
       to_lower(setting), printable(value), printable(host), setting, printable(value));
}

void require_own_user(std::string_view host, std::string_view user) {
  const passwd* own = ::getpwuid(::geteuid());
  if (own == nullptr || user != own->pw_name) refer_to_ssh(host, "User", user);
}

int parse_slots(std::string_view text) {
  const int slots = to_integer(text).value_or(-1);
  if (slots < 0 || slots > kMostSlots)
    fail(ErrorCode::invalid_argument, "'{:.40}' is not a number of slots", printable(text));
  return slots;
}

class HostTable {
 public:
  // "node[1-4]", "node1:8", "user@node1", "2001:db8::1" or "[2001:db8::1]:8". Returns the last host's name.
  std::string add(std::string_view entry, std::optional<int> slots, std::optional<int> most = {}) {
    const size_t at = entry.find('@');
    const std::string_view user = at == std::string_view::npos ? "" : entry.substr(0, at);
    if (!user.empty()) entry.remove_prefix(at + 1);
    const size_t colon = entry.find(':', entry.starts_with('[') ? entry.find(']') : 0);
    if (colon != std::string_view::npos && !is_ipv6(entry)) {
      const int number = parse_slots(entry.substr(colon + 1));
      if (slots && *slots != number)
        fail(ErrorCode::invalid_argument,
             "':{}' and slots={} both give the slots; an ssh port belongs in ~/.ssh/config", number, *slots);
      slots = number;
      entry = entry.substr(0, colon);
    }
    if (!slots) slots = most;
    if (entry.starts_with('[') && entry.ends_with(']') && is_ipv6(entry.substr(1, entry.size() - 2)))
      entry = entry.substr(1, entry.size() - 2);
    if (entry.empty()) check_name(entry);
    const std::vector<std::string> names = expand_host_list(entry, kMostHosts);
    for (const std::string& name : names) {
      if (!is_ipv6(name)) check_name(name);
      if (!user.empty()) require_own_user(name, user);
      const auto [place, is_new] = index_.try_emplace(to_lower(name), hosts_.size());
      if (is_new) {
        hosts_.push_back({name, slots});
      } else {
        std::optional<int>& sum = hosts_[place->second].slots;
        sum = std::min(kMostSlots, sum.value_or(1) + slots.value_or(1));
      }
      if (hosts_.size() > kMostHosts)
        fail(ErrorCode::invalid_argument, "there are more than {} hosts", kMostHosts);
    }
    return names.back();
  }

  std::vector<JobHost> finish() && {
    if (hosts_.empty()) fail(ErrorCode::invalid_argument, "no host is named");
    return std::move(hosts_);
  }

 private:
  std::vector<JobHost> hosts_;
  std::map<std::string, size_t> index_;
};

// Before anything else, or "node1# the first" would look like a shell's prompt. Open MPI also has C's
// comments.
std::string without_comments(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    size_t comment = 0;
    if (text.starts_with('#') || text.starts_with("//")) comment = text.find_first_of("\r\n");
    if (text.starts_with("/*")) {
      const size_t close = text.find("*/", 2);
      if (close == std::string_view::npos)
        fail_at(static_cast<int>(std::ranges::count(kept, '\n')) + 1, "a comment is never closed");
      comment = close + 2;
      kept.append(std::ranges::count(text.substr(0, comment), '\n'), '\n') += ' ';
    }
    if (comment == 0) kept += text.front();
    text.remove_prefix(std::clamp<size_t>(comment, 1, text.size()));
  }
  return kept;
}

// "slots = 4" becomes "slots=4", and "node1 : 4" "node1:4".
std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  const auto joins = [](char letter) { return letter == '=' || letter == ':'; };
  for (const std::string_view word : split(line)) {
    if (words.empty() || is_ipv6(words.back()) || !(joins(words.back().back()) || joins(word.front())))
      words.emplace_back();
    words.back() += word;
  }
  return words;
}

bool is_one_of(std::string_view key, std::string_view keys) {
  return std::ranges::count(split(keys), key) > 0;
}

void add_line(HostTable& table, std::string_view line) {
  const std::vector<std::string> words = words_of(line);
  // Grid Engine's $PE_HOSTFILE: the host, its slots, queue@host, and the cores.
  if (words.size() > 2 && to_integer(words[1]) && words[2].find('@') != std::string::npos) {
    table.add(words[0], parse_slots(words[1]));
    return;
  }
  std::optional<int> slots;
  std::optional<int> most;
  std::optional<std::string> user;
  std::string port = "22";
  for (size_t at = 1; at < words.size(); ++at) {
    const size_t equals = words[at].find('=');
    std::string key = equals == std::string::npos ? "" : to_lower(words[at].substr(0, equals));
    std::ranges::replace(key, '-', '_');
    const std::string value = words[at].substr(equals + 1);
    if (is_one_of(key, "slots cpu count")) {
      slots = parse_slots(value);
    } else if (is_one_of(key, "max_slots slots_max max_cpu cpu_max max_count count_max")) {
      most = parse_slots(value);
    } else if (is_one_of(key, "user username user_name")) {
      user = value;
    } else if (key == "port") {
      port = value;
    } else if (!is_one_of(key, kIgnoredKeys)) {
      fail(ErrorCode::invalid_argument, "expected slots=N after the host's name, not '{:.40}'", words[at]);
    }
  }
  const std::string host = table.add(words.front(), slots, most);
  if (user) require_own_user(host, *user);
  if (port != "22") refer_to_ssh(host, "Port", port);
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
