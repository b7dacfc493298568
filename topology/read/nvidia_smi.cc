// The matrix of `nvidia-smi topo -m`. Pastes lose their tabs and alignment, and the heading even its spaces,
// so the rows name the devices and are read word by word. The heading only has to agree with them.

#include <algorithm>
#include <array>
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

// With the marks of a Markdown table.
constexpr std::string_view kBetweenCells = " \t|*`";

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
    Lines heading = lines_;
    while (lines_.next() && !is_first_matrix_row(lines_.text())) {
      refuse_stray_row();
      if (lines_.text().find_first_not_of(" \t|:-+=") != std::string_view::npos) heading = lines_;
    }
    if (lines_.text().empty()) fail_at(1, "there is no row that starts with GPU0");
    const std::vector<Lines> rows = find_rows(heading);
    for (const Lines& row : rows) read_row(row.number(), split(row.text(), kBetweenCells));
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
  // Takes rows until their names have spelt the heading.
  std::vector<Lines> find_rows(const Lines& heading) {
    std::string columns;
    for (const std::string_view word : split(heading.text(), kBetweenCells)) columns += word;
    const size_t start = columns.find(split(lines_.text(), kBetweenCells).front());
    if (start == std::string::npos) fail_at(lines_.number(), "the matrix has no heading above this row");
    const size_t end = std::min({columns.find("CPU", start), columns.find("NUMA", start),
                                 columns.find("GPUNUMA", start), columns.size()});
    has_cpus_ = columns.find("CPUAffinity") != std::string::npos;
    has_numa_ = columns.find("NUMAAffinity") != std::string::npos;
    trailing_columns_ = std::ranges::count(
        std::array{has_cpus_, has_numa_, columns.find("NUMAID") != std::string::npos}, true);

    std::vector<Lines> rows;
    std::string_view left = std::string_view(columns).substr(start, end - start);
    for (bool more = true; !left.empty(); more = lines_.next()) {
      const int line = lines_.number();
      const std::vector<std::string_view> words = split(lines_.text(), kBetweenCells);
      if (!more) fail_at(line, "the matrix ends before the rows of {:.40}; is the paste cut short?", left);
      if (words.empty() || !left.starts_with(words[0]))
        fail_at(line,
                "the heading goes on with {:.20}, but this is not that row; is a line missing or wrapped?",
                left);
      if (rows.size() == kMaxDevicesPerHost) fail_at(line, "more than {} GPUs and NICs", kMaxDevicesPerHost);
      if (std::ranges::count(names_, words[0]) > 0) fail_at(line, "{} has two rows", words[0]);
      if (const std::optional<int> number = gpu_number(words[0])) {
        if (rows.size() != gpus_.size()) fail_at(line, "{} comes after a NIC", words[0]);
        gpus_.push_back({.index = *number});
      }
      left.remove_prefix(words[0].size());
      names_.push_back(words[0]);
      rows.push_back(lines_);
    }
    return rows;
  }

  void refuse_stray_row() const {
    if (holds_first_matrix_row(lines_.text()))
      fail_at(lines_.number(),
              "other text comes before a matrix's row. Remove it, and give each host a file of its own, with "
              "--from HOST=FILE");
    const std::vector<std::string_view> words = split(lines_.text(), kBetweenCells);
    if (words.size() > 2 && parse_cell(words[1]) && parse_cell(words[2]) && words[1] != "N/A")
      fail_at(lines_.number(), "{} has a row but no column; is a line missing or wrapped?", words[0]);
  }

  void read_row(int line, const std::vector<std::string_view>& words) {
    const size_t row = cells_.size();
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
    if (row < gpus_.size()) read_affinity(line, gpus_[row], rest);
  }

  void read_affinity(int line, Gpu& gpu, const std::vector<std::string_view>& words) {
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
    for (; !lines_.text().empty(); lines_.next()) {
      if (is_first_matrix_row(lines_.text()))
        fail_at(lines_.number(),
                "a second matrix begins; give each host a file of its own, with --from HOST=FILE");
      refuse_stray_row();
      const std::vector<std::string_view> words = split(lines_.text(), " \t:");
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

bool is_first_matrix_row(std::string_view line) {
  // `nvidia-smi topo -p2p` prints a like matrix of these.
  constexpr std::array kPeerStatuses{"OK", "NS", "CNS", "GNS", "TNS", "DR", "U"};
  if (line.substr(0, 8).find("GPU") == std::string_view::npos) return false;
  const std::vector<std::string_view> words = split(line, kBetweenCells);
  return words.size() > 2 && gpu_number(words[0]) && words[1] == "X" &&
         std::ranges::count(kPeerStatuses, words[2]) == 0;
}

bool holds_first_matrix_row(std::string_view line) {
  if (is_first_matrix_row(line)) return true;
  if (line.find("GPU0") == std::string_view::npos) return false;
  const std::vector<std::string_view> words = split(line, kBetweenCells);
  for (size_t at = 0; at + 2 < words.size(); ++at) {
    if (words[at].ends_with("GPU0") && words[at + 1] == "X" && parse_cell(words[at + 2])) return true;
  }
  return false;
}

Inventory read_nvidia_smi(std::string_view text) {
  return {.hosts = {{.hardware = std::make_shared<const Hardware>(MatrixReader(text).read())}}};
}

}  // namespace weft
