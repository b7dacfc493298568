// The matrix of `nvidia-smi topo -m`. Pastes lose their tabs and alignment, so it is read word by word.

#include <algorithm>
#include <map>

#include "support/text.h"
#include "topology/model/notation.h"
#include "topology/model/validate.h"
#include "topology/read/paste.h"
#include "topology/read/readers.h"

namespace weft {
namespace {

// No GPU so far has more.
constexpr int kMostLinksOfAGpu = 18;

struct Cell {
  Distance distance = Distance::unknown;
  int nvlinks = 0;
  bool is_self = false;
  bool operator==(const Cell&) const = default;
};

std::optional<Cell> parse_cell(std::string_view word) {
  static const std::map<std::string_view, Distance> distances{
      {"PIX", Distance::pcie_switch}, {"PXB", Distance::pcie_switches}, {"PHB", Distance::host_bridge},
      {"NODE", Distance::numa_node},  {"C2C", Distance::numa_node},     {"SYS", Distance::system},
      {"SOC", Distance::system},      {"N/A", Distance::unknown}};
  if (word == "X") return Cell{.is_self = true};
  if (const auto found = distances.find(word); found != distances.end()) return Cell{found->second};
  const int links = word.starts_with("NV") ? to_integer(word.substr(2)).value_or(0) : 0;
  return links > 0 && links <= kMaxLinksPerBundle ? std::optional(Cell{.nvlinks = links}) : std::nullopt;
}

std::optional<int> gpu_number(std::string_view word) {
  const auto number = word.starts_with("GPU") ? to_integer<uint16_t>(word.substr(3)) : std::nullopt;
  return number ? std::optional<int>(*number) : std::nullopt;
}

class MatrixReader {
 public:
  explicit MatrixReader(std::string_view text) : lines_(text) {}

  Hardware read() && {
    while (!is_matrix_heading(lines_.text())) {
      if (!lines_.next()) fail_at(1, "there is no heading that starts with GPU0");
    }
    read_heading();
    for (size_t row = 0; row < names_.size(); ++row) read_row(row);
    read_legend();
    std::ranges::sort(hardware_.numa_nodes, {}, &NumaNode::id);

    for (const std::vector<Cell>& row : cells_) {
      std::vector<Distance>& distances = hardware_.stated_distances.emplace_back();
      for (const Cell& cell : row) distances.push_back(cell.distance);
    }
    // The matrix shows RDMA devices only, and in a container without them none.
    std::vector<Nic> nics;
    for (size_t column = gpus_.size(); column < names_.size(); ++column)
      nics.push_back({.name = std::string(names_[column]), .rdma = true});
    if (!nics.empty()) hardware_.nics = std::move(nics);
    hardware_.nvlinks = find_nvlinks();
    hardware_.gpus = std::move(gpus_);
    return std::move(hardware_);
  }

 private:
  void read_heading() {
    const std::vector<std::string_view> words = split(lines_.text());
    const auto end = std::ranges::find_if(
        words, [](std::string_view word) { return word == "CPU" || word == "NUMA" || word == "GPU"; });
    if (end - words.begin() > kMaxDevicesPerHost)
      fail_at(lines_.number(), "more than {} GPUs and NICs", kMaxDevicesPerHost);
    names_.assign(words.begin(), end);
    has_cpus_ = end != words.end() && *end == "CPU";
    has_numa_ = std::adjacent_find(end, words.end(), [](std::string_view a, std::string_view b) {
                  return a == "NUMA" && b == "Affinity";
                }) != words.end();
    trailing_columns_ = std::count(end, words.end(), "Affinity") + std::count(end, words.end(), "ID");
    for (size_t column = 0; column < names_.size(); ++column) {
      if (std::ranges::count(names_, names_[column]) > 1)
        fail_at(lines_.number(), "{} heads two columns", names_[column]);
      const std::optional<int> number = gpu_number(names_[column]);
      if (number && column != gpus_.size()) fail_at(lines_.number(), "{} comes after a NIC", names_[column]);
      if (number) gpus_.push_back({.index = *number});
    }
  }

  void read_row(size_t row) {
    const bool more = lines_.next();
    const int line = lines_.number();
    const std::vector<std::string_view> words = split(lines_.text());
    if (!more) fail_at(line, "the matrix ends before the row of {}; is the paste cut short?", names_[row]);
    if (words[0] != names_[row])
      fail_at(line, "expected the row of {}, found '{}'; is a line missing or wrapped?", names_[row],
              words[0]);
    if (words.size() <= names_.size()) {
      fail_at(line, "the row of {} has {} of {} cells; is it cut short or wrapped?", names_[row],
              words.size() - 1, names_.size());
    }
    std::vector<Cell>& cells = cells_.emplace_back();
    for (size_t column = 0; column < names_.size(); ++column) {
      const std::optional<Cell> cell = parse_cell(words[column + 1]);
      if (!cell)
        fail_at(line, "'{}' under {} is not a kind of connection; is a cell missing?", words[column + 1],
                names_[column]);
      if (cell->is_self != (column == row))
        fail_at(line, "the X of {} is not in its own column alone", names_[row]);
      if (column < row && *cell != cells_[column][row]) {
        fail_at(line, "{} to {} is {}, which contradicts the row of {}", names_[row], names_[column],
                words[column + 1], names_[column]);
      }
      cells.push_back(*cell);
    }
    const std::vector<std::string_view> rest(words.begin() + std::ssize(names_) + 1, words.end());
    if (std::ssize(rest) > trailing_columns_)
      fail_at(line, "the row of {} has more cells than the heading", names_[row]);
    if (row < gpus_.size()) read_affinity(gpus_[row], rest);
  }

  void read_affinity(Gpu& gpu, const std::vector<std::string_view>& words) {
    const int line = lines_.number();
    if (words.size() < fewest_trailing_) {
      if (&gpu != gpus_.data() && &gpu == &gpus_.back())
        fail_at(line, "the row of GPU{} is shorter than the others; is it cut short?", gpu.index);
      fewest_trailing_ = words.size();
    }
    // Empty cells leave fewer words than columns, and then a lone number could be from any of them.
    const bool placed = std::ssize(words) == trailing_columns_ ||
                        (!words.empty() && words[0].find_first_of(",-") != std::string_view::npos);
    const auto list_at = [&](size_t index) -> CpuList {
      if (!placed || index >= words.size() || words[index] == "N/A") return {};
      std::optional<CpuList> list = parse_cpu_list(words[index]);
      if (!list) fail_at(line, "'{}' is not a list of CPUs or NUMA nodes", words[index]);
      return std::move(*list);
    };
    const CpuList cpus = has_cpus_ ? list_at(0) : CpuList();
    const CpuList nodes = has_numa_ ? list_at(has_cpus_ ? 1 : 0) : CpuList();
    if (nodes.empty()) return;
    // On Grace, the later ones are the GPUs' memory.
    gpu.pci.numa_node = nodes.front();
    if (std::ranges::count(hardware_.numa_nodes, nodes.front(), &NumaNode::id) == 0)
      hardware_.numa_nodes.push_back({nodes.front(), cpus});
  }

  void read_legend() {
    size_t named = 0;
    int last_line = 0;
    while (lines_.next()) {
      if (is_matrix_heading(lines_.text()))
        fail_at(lines_.number(), "a second matrix begins; give each host a file of its own");
      const std::vector<std::string_view> words = split(lines_.text(), " \t:");
      if (words.size() > 2 && parse_cell(words[1]) && parse_cell(words[2]))
        fail_at(lines_.number(), "{} has a row but no column", words[0]);
      if (words.size() != 2 || !words[0].starts_with("NIC") || words[1] == "Legend") continue;
      const auto column = std::ranges::find(names_, words[0]);
      if (column == names_.end())
        fail_at(lines_.number(), "the legend names {}, which the matrix lacks or has named already",
                words[0]);
      *column = words[1];
      ++named;
      last_line = lines_.number();
    }
    const size_t nics = names_.size() - gpus_.size();
    if (named > 0 && named < nics)
      fail_at(last_line, "the legend names {} of {} NICs; is the paste cut short?", named, nics);
  }

  // Through a switch, every pair shows all of a GPU's links, so a row adds up to more than a GPU can have.
  std::vector<NvLink> find_nvlinks() const {
    const int gpus = static_cast<int>(gpus_.size());
    std::vector<int> widest(gpus);
    bool switched = false;
    std::vector<NvLink> links;
    for (int gpu = 0; gpu < gpus; ++gpu) {
      int sum = 0;
      for (int peer = 0; peer < gpus; ++peer) {
        const int count = cells_[gpu][peer].nvlinks;
        sum += count;
        widest[gpu] = std::max(widest[gpu], count);
        if (count > 0 && peer > gpu) links.push_back({gpu, NvLink::End::gpu, peer, count});
      }
      switched |= sum > kMostLinksOfAGpu;
    }
    if (!switched) return links;
    links.clear();
    for (int gpu = 0; gpu < gpus; ++gpu) {
      int first = 0;  // of those on the same switch
      while (first < gpu && cells_[gpu][first].nvlinks == 0) ++first;
      if (widest[gpu] > 0) links.push_back({gpu, NvLink::End::nvswitch, first, widest[gpu]});
    }
    return links;
  }

  Lines lines_;
  Hardware hardware_;
  std::vector<std::string_view> names_;
  std::vector<Gpu> gpus_;
  std::vector<std::vector<Cell>> cells_;
  bool has_cpus_ = false;
  bool has_numa_ = false;
  long trailing_columns_ = 0;
  size_t fewest_trailing_ = SIZE_MAX;
};

}  // namespace

bool is_matrix_heading(std::string_view line) {
  if (!line.starts_with("GPU")) return false;
  const std::vector<std::string_view> words = split(line.substr(0, 64));
  return words.size() > 1 && gpu_number(words[0]) && !parse_cell(words[1]);
}

Inventory read_nvidia_smi(std::string_view text) {
  return {.hosts = {{.hardware = std::make_shared<const Hardware>(MatrixReader(text).read())}}};
}

}  // namespace weft
