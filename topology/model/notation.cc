#include "topology/model/notation.h"

#include "support/text.h"
#include "topology/model/validate.h"

namespace weft {

std::optional<double> leading_rate(std::string_view text) {
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed);
  return value > 1e-3 && value < 1e8 ? std::optional(value) : std::nullopt;
}

std::optional<CpuList> parse_cpu_list(std::string_view text) {
  CpuList cpus;
  for (const std::string_view range : split(text, ",")) {
    const size_t dash = range.find('-');
    const std::optional<int> first = to_integer(range.substr(0, dash));
    const std::optional<int> last =
        dash == std::string_view::npos ? first : to_integer(range.substr(dash + 1));
    if (!first || !last || *last < *first || *last >= kMaxCpusPerHost) return std::nullopt;
    if (!cpus.empty() && *first <= cpus.back()) return std::nullopt;
    for (int cpu = *first; cpu <= *last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

std::string format_cpu_list(const CpuList& cpus) {
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] - 1 == cpus[last]) ++last;
    ranges.push_back(first == last ? std::to_string(cpus[first])
                                   : fmt::format("{}-{}", cpus[first], cpus[last]));
  }
  return join(ranges, ",");
}

std::optional<CpuList> parse_cpu_mask(std::string_view text) {
  CpuList cpus;
  for (int base = 0; !text.empty(); base += 32) {
    const size_t comma = text.rfind(',');
    const std::string_view digits = text.substr(comma + 1);
    text = text.substr(0, comma == std::string_view::npos ? 0 : comma);
    const std::optional<uint32_t> word = digits.empty() ? 0 : to_integer<uint32_t>(digits, 16);
    if (!word || base >= kMaxCpusPerHost) return std::nullopt;
    for (int bit = 0; bit < 32; ++bit) {
      if ((*word >> bit & 1) != 0) cpus.push_back(base + bit);
    }
  }
  return cpus;
}

std::string normal_bus_id(std::string_view text) {
  while (text.starts_with('0') && text.find(':') > 4 && text.size() > 12) text.remove_prefix(1);
  return to_lower(text);
}

}  // namespace weft
