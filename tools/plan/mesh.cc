#include "tools/plan/mesh.h"

#include <algorithm>
#include <ranges>

#include "support/text.h"

namespace weft::tools {
namespace {

bool is_dimension_name(const std::string& name) {
  return !name.empty() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == std::string::npos;
}

}  // namespace

Mesh::Mesh(std::string_view text) {
  constexpr ErrorCode kBad = ErrorCode::invalid_argument;
  for (const std::string_view part : split(text, ",")) {
    const size_t equals = std::min(part.find('='), part.size());
    const std::string name = to_lower(trim(part.substr(0, equals)));
    const std::optional<int> size = to_integer(trim(part.substr(std::min(equals + 1, part.size()))));
    if (!is_dimension_name(name) || !size || *size < 1)
      fail(kBad, "'{}' is not a name and a size of at least 1, as in dp=18,tp=8", part);
    if (name == kWorld) fail(kBad, "'{}' means all ranks, so a dimension needs another name", name);
    if (std::ranges::count(dimensions_, name, &Dimension::name) > 0) fail(kBad, "it names {} twice", name);
    if (*size > kMaxPlannedRanks / ranks_)
      fail(kBad, "at most {} ranks can be planned for", kMaxPlannedRanks);
    ranks_ *= *size;
    dimensions_.push_back({name, *size});
  }
  if (empty()) fail(kBad, "it needs names and sizes, as in dp=18,tp=8");
}

std::string Mesh::group_name(std::string_view text) const {
  constexpr ErrorCode kBad = ErrorCode::invalid_argument;
  const std::string lower = to_lower(trim(text));
  if (lower == kWorld) return kWorld;
  if (empty()) fail(kBad, "the group '{}' needs --mesh, such as --mesh dp=18,tp=8", text);

  const std::vector<std::string_view> wanted = split(lower, ",+ ");
  std::vector<std::string> all;
  std::vector<std::string> named;
  for (const Dimension& dimension : dimensions_) {
    all.push_back(dimension.name);
    const auto times = std::ranges::count(wanted, dimension.name);
    if (times > 1) fail(kBad, "'{}' names {} twice", text, dimension.name);
    if (times == 1) named.push_back(dimension.name);
  }
  if (wanted.empty() || named.size() < wanted.size()) {
    fail(kBad, "{}; name one or several of the mesh's dimensions ({}), or {} for all ranks",
         wanted.empty() ? "the group is missing" : fmt::format("'{}' is not a group", text), join(all, ", "),
         kWorld);
  }
  return join(named, "+");
}

std::vector<Team> Mesh::groups_over(const std::string& name, int job_ranks) const {
  if (name == kWorld) return {Team::all(job_ranks)};
  const std::vector<std::string_view> named = split(name, "+");
  // A rank is its group's first rank plus an offset.
  std::vector<int> firsts{0};
  std::vector<int> offsets{0};
  int stride = 1;
  for (const Dimension& dimension : dimensions_ | std::views::reverse) {
    std::vector<int>& grown = std::ranges::count(named, dimension.name) > 0 ? offsets : firsts;
    const size_t inner = grown.size();
    for (size_t index = inner; index < inner * dimension.size; ++index)
      grown.push_back(grown[index - inner] + stride);
    stride *= dimension.size;
  }
  std::vector<Team> groups;
  groups.reserve(firsts.size());
  for (const int first : firsts) {
    std::vector<int> ranks = offsets;
    for (int& rank : ranks) rank += first;
    groups.emplace_back(std::move(ranks));
  }
  return groups;
}

}  // namespace weft::tools
