// The live view's layout. However large the job, each section gets its share of the lines.
#include <ranges>

#include "launcher/verdict/naming.h"
#include "support/text.h"
#include "support/units.h"
#include "tools/status/overview.h"
#include "tools/status/report.h"

namespace weft::tools {
namespace {

using namespace launcher;

struct Section {
  std::string heading;
  std::vector<std::vector<std::string>> items;  // each with its lines
};

// The bytes of that many characters.
size_t length_of(std::string_view text, size_t characters) {
  size_t at = 0;
  for (; at < text.size(); ++at) {
    if ((text[at] & 0xc0) != 0x80 && characters-- == 0) break;
  }
  return at;
}

// The end of a long name tells more than its start.
std::string tail_of(const std::string& text, size_t width) {
  size_t start = 0;
  while (start + length_of(std::string_view(text).substr(start), width) < text.size())
    start += length_of(std::string_view(text).substr(start), 1);
  return text.substr(start);
}

std::vector<std::string> wrapped(std::string text, size_t columns) {
  constexpr size_t kMostLines = 4;
  std::vector<std::string> lines;
  while (!text.empty() && lines.size() < kMostLines) {
    size_t end = length_of(text, columns);
    if (const size_t space = text.rfind(' ', end);
        end < text.size() && space != std::string::npos && space > 2)
      end = space;
    lines.push_back(text.substr(0, end));
    text = end < text.size() ? "  " + std::string(trim(std::string_view(text).substr(end))) : "";
  }
  return lines;
}

Section findings_in(const JobRecord& record, const Overview& overview, size_t columns) {
  Section section;
  const auto add = [&](const char* kind, const std::string& text) {
    section.items.push_back(wrapped(fmt::format("{}: {}", kind, text), columns));
  };
  const auto add_verdicts = [&] {
    for (const Judgement& verdict : std::views::reverse(record.verdicts)) add("verdict", verdict.text);
  };
  // Those of a job that runs are behind it.
  if (record.state != "running") add_verdicts();
  for (const Judgement& wait : record.waits) add("waiting", wait.text);
  for (const SlowLink& link : overview.slow_links) add("slow link", describe(link));
  for (const Lateness& late : overview.late_ranks) add("late", overview.describe(late));
  if (record.state == "running") add_verdicts();
  if (section.items.empty()) section.items = {{"No rank is late, and no link is slow."}};
  return section;
}

Section communicators_in(const Overview& overview, size_t columns) {
  const size_t name_width = std::clamp<size_t>(columns, 80, 110) - 66;
  const auto row = [&](const std::string& name, const auto&... cells) {
    return fmt::format("{:<{}} ", tail_of(name, name_width), name_width) +
           fmt::format("{:>6} {:>4} {:>9} {:>9} {:>7} {}", cells...);
  };
  Section section{row("COMMUNICATOR", "RANKS", "WAIT", "CALLS", "BYTES", "BUS GB/s", "MOSTLY")};
  for (const GroupUsage& used : overview.groups) {
    const Group& group = overview.job.groups.at(used.id);
    uint64_t calls = 0;
    uint64_t bytes = 0;
    for (const Usage& usage : used.usage) {
      calls += usage.calls;
      bytes += usage.bytes;
    }
    const Usage most = used.usage.empty() ? Usage{} : used.usage.front();
    section.items.push_back(
        {row(group.name.empty() ? fmt::format("{:08x}", used.id >> 32) : group.name, group.size,
             used.waiting ? fmt::format("{:.0f}%", 100 * *used.waiting) : "-", calls, format_bytes(bytes),
             fmt::format("{:>8}", most.bus_rate > 0 ? fmt::format("{:.3f}", most.bus_rate / 1e9) : "-"),
             used.usage.empty() ? "" : describe(most))});
  }
  return section;
}

Section nics_in(const Overview& overview, size_t columns) {
  const size_t name_width = std::clamp<size_t>(columns, 80, 110) - 56;
  const auto row = [&](const std::string& name, const auto&... cells) {
    return fmt::format("{:<{}} ", tail_of(name, name_width), name_width) +
           fmt::format("{:>14} {:>14} {:>9} {:>9} {}", cells...);
  };
  Section section{row("NIC", "SENDS", "RECEIVES", "RETRIES", "FAILOVERS", "")};
  for (const NicUsage* nic : overview.nics) {
    section.items.push_back(
        {row(nic->host + " " + nic->name, in_gbit(nic->send_rate), in_gbit(nic->receive_rate), nic->retries,
             nic->failovers, overview.is_slow(*nic) ? "slow" : "")});
  }
  return section;
}

std::vector<std::string> lines_of(const Section& section, size_t room) {
  std::vector<std::string> lines{""};
  if (!section.heading.empty()) lines.push_back(section.heading);
  size_t shown = 0;
  for (const std::vector<std::string>& item : section.items) {
    const bool is_last = shown + 1 == section.items.size();
    if (shown > 0 && lines.size() + item.size() + !is_last > room) break;
    lines.insert(lines.end(), item.begin(), item.end());
    ++shown;
  }
  if (shown < section.items.size())
    lines.push_back(fmt::format("  and {} more", section.items.size() - shown));
  return section.items.empty() ? std::vector<std::string>() : lines;
}

}  // namespace

std::vector<std::string> status_screen(const JobRecord& record, size_t rows, size_t columns) {
  const Overview overview(record);
  std::vector<std::string> lines{fmt::format("job {}: {}", record.id, record.command),
                                 describe_state(record)};
  const std::array sections{findings_in(record, overview, columns), communicators_in(overview, columns),
                            nics_in(overview, columns)};
  for (size_t index = 0; index < sections.size(); ++index) {
    const size_t left = rows - std::min(rows, lines.size());
    // The later ones keep what they need, up to an even share.
    size_t kept = 0;
    for (size_t later = index + 1; later < sections.size(); ++later)
      kept += lines_of(sections.at(later), left / (sections.size() - index + (index == 0))).size();
    const std::vector<std::string> own = lines_of(sections.at(index), left - std::min(left, kept));
    lines.insert(lines.end(), own.begin(), own.end());
  }
  lines.resize(std::min(lines.size(), rows));
  for (std::string& line : lines) line.resize(length_of(line, columns));
  return lines;
}

}  // namespace weft::tools
