#include "topology/read/xml.h"

#include <algorithm>

#include "support/text.h"
#include "topology/model/notation.h"

namespace weft {

XmlDocument::XmlDocument(std::string_view text, std::string_view root_name) : text_(text) {
  if (text.size() > kMaxXmlBytes)
    fail(ErrorCode::invalid_argument, "is larger than the limit for XML, {}", format_bytes(kMaxXmlBytes));
  const pugi::xml_parse_result result =
      document_.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!result) {
    const bool at_end = static_cast<size_t>(result.offset) + 2 >= text.find_last_not_of(kBlanks);
    fail_at(line_at(result.offset), "bad XML: {}{}", to_lower(result.description()),
            at_end ? "; is the file cut short?" : "");
  }
  if (root().name() != root_name)
    refuse(root(), "<{}> is the root of neither NCCL's <system> nor hwloc's <topology>", root().name());
  if (const pugi::xml_node second = root().next_sibling())
    refuse(second, "a second document begins; give each host a file of its own");
  check_depth(root(), 1);
}

int XmlDocument::line_at(ptrdiff_t offset) const {
  return static_cast<int>(std::ranges::count(text_.substr(0, std::max<ptrdiff_t>(offset, 0)), '\n')) + 1;
}

void XmlDocument::check_depth(pugi::xml_node node, int depth) const {
  if (depth > kMaxXmlDepth) refuse(node, "nested more than {} deep", kMaxXmlDepth);
  for (const pugi::xml_node child : node.children()) check_depth(child, depth + 1);
}

std::optional<uint64_t> XmlDocument::number(pugi::xml_node node, const char* attribute, uint64_t most) const {
  const std::string_view text = trim(node.attribute(attribute).value());
  // NCCL and hwloc write -1 for what they do not know.
  if (text.empty() || text == "-1") return std::nullopt;
  const auto value = to_integer<uint64_t>(text, text.starts_with("0x") ? 16 : 10);
  if (!value || *value > most) refuse(node, "{}=\"{}\" is not a number in range", attribute, text);
  return value;
}

std::optional<int> XmlDocument::small_number(pugi::xml_node node, const char* attribute) const {
  const std::optional<uint64_t> value = number(node, attribute, 1 << 24);
  return value ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

std::vector<int> XmlDocument::mask(pugi::xml_node node, const char* attribute) const {
  const std::string_view text = trim(node.attribute(attribute).value());
  if (text.starts_with("0xf...f")) return {};  // hwloc's infinite set
  std::optional<CpuList> bits = parse_cpu_mask(text);
  if (!bits) refuse(node, "{}=\"{:.60}\" is not a mask within the limit on CPUs", attribute, text);
  return std::move(*bits);
}

}  // namespace weft
