// ibnetdiscover's two formats. Both list each cable from both ends, which is how a cut file is noticed.

#include <algorithm>
#include <set>

#include "support/text.h"
#include "topology/read/infiniband_builder.h"
#include "topology/read/paste.h"
#include "topology/read/readers.h"

namespace weft {
namespace {

constexpr auto kNowhere = std::string_view::npos;

// Takes the parts of one line from the left.
class Scanner {
 public:
  explicit Scanner(const Lines& lines) : rest_(lines.text()), line_(lines.number()) {}

  std::string_view rest() const { return trim(rest_); }

  std::string_view word() {
    const std::string_view found = rest().substr(0, rest().find_first_of(" \t"));
    rest_ = rest().substr(found.size());
    return found;
  }

  std::optional<std::string_view> enclosed(char open, char close) {
    const size_t end = rest().starts_with(open) ? rest().find(close, 1) : kNowhere;
    if (end == kNowhere) return std::nullopt;
    const std::string_view inside = rest().substr(1, end - 1);
    rest_ = rest().substr(end + 1);
    return inside;
  }

  template <class T>
  T need(const std::optional<T>& part, std::string_view what) const {
    if (!part) fail_at(line_, "expected {}; is the line cut short?", what);
    return *part;
  }

  // "[3]", then perhaps "[ext 7]" and "(guid)".
  int port() {
    const int number =
        need(to_integer<uint8_t>(trim(need(enclosed('[', ']'), "a port in brackets"))), "a port number");
    enclosed('[', ']');
    enclosed('(', ')');
    return number;
  }

 private:
  std::string_view rest_;
  int line_;
};

std::string_view quoted_description(std::string_view comment) {
  const size_t first = comment.find('"');
  const size_t last = comment.rfind('"');
  return first == last ? std::string_view() : comment.substr(first + 1, last - first - 1);
}

std::optional<int> parse_lanes(std::string_view word) {
  const int lanes = word.find_first_of("xX") == kNowhere
                        ? 0
                        : to_integer<uint8_t>(word.substr(0, word.find_first_of("xX"))).value_or(0);
  return lanes > 0 ? std::optional(lanes) : std::nullopt;
}

// The cables as their lines give them.
class Cabling {
 public:
  struct Mention {
    int node;
    int port;
    int far_node;
    int far_port;
    int line;
  };

  InfinibandBuilder nodes;

  void add(const Mention& mention, std::optional<int> lanes, std::string_view speed) {
    try {
      nodes.connect(mention.node, mention.port, mention.far_node, mention.far_port, lanes,
                    infiniband_lane_rate(speed));
    } catch (const Failure& failure) {
      fail_at(mention.line, "{}", failure.what());
    }
    mentions_.push_back(mention);
    listed_.emplace(mention.node, mention.port);
  }

  std::vector<Mention> listed_from_one_end() const {
    std::vector<Mention> lone = mentions_;
    std::erase_if(lone,
                  [&](const Mention& each) { return listed_.contains({each.far_node, each.far_port}); });
    return lone;
  }

  [[noreturn]] void refuse_lone(const Mention& mention) {
    fail_at(mention.line, "this cable's far end, port {} of {}, is not in the file; is it cut short?",
            mention.far_port, nodes[mention.far_node].fallback_name);
  }

 private:
  std::vector<Mention> mentions_;
  std::set<std::pair<int, int>> listed_;
};

class RecordReader {
 public:
  Inventory read(std::string_view text) && {
    Lines lines(text);
    while (lines.next()) {
      Scanner scanner(lines);
      const std::string_view line = lines.text();
      if (line.size() > 1 && line[0] == '[' && line[1] >= '0' && line[1] <= '9') {
        read_port(scanner, lines.number());
      } else if (line.starts_with("devid=")) {
        device_id_ = to_integer<uint16_t>(line.substr(6), 16).value_or(0);
      } else if (const std::string_view type = scanner.word();
                 type == "Switch" || type == "Ca" || type == "Hca" || type == "Rt") {
        read_node(scanner, type == "Switch" || type == "Rt", lines.number());
      }
      // Anything else is a heading, a comment, a GUID that the node's id repeats, or a message from the
      // sweep.
    }
    if (!current_ || (described_.size() == 1 && !has_cables_))
      fail_at(lines.number(), "no cable is listed; is the file cut short?");
    for (const Cabling::Mention& mention : cabling_.listed_from_one_end()) {
      // No host is lost with such a record.
      if (!cabling_.nodes[mention.far_node].description.ends_with("Aggregation Node"))
        cabling_.refuse_lone(mention);
    }
    return std::move(cabling_.nodes).finish();
  }

 private:
  int node_named(std::string_view id) {
    const int node = cabling_.nodes.node(id);
    if (id.size() > 2 && id[1] == '-')
      cabling_.nodes[node].guid = to_integer<uint64_t>(id.substr(2), 16).value_or(0);
    return node;
  }

  // Switch 65 "S-2c5eab0300b87b40" # "description" enhanced port 0 lid 73 lmc 0
  void read_node(Scanner& scanner, bool is_switch, int line) {
    ports_ = scanner.need(to_integer<uint8_t>(scanner.word()), "a number of ports");
    const std::string_view id = scanner.need(scanner.enclosed('"', '"'), "a quoted node id");
    const int node = node_named(id);
    if (!described_.insert(node).second) fail_at(line, "{} has a second record", id);
    cabling_.nodes[node].is_switch = is_switch;
    cabling_.nodes[node].description = quoted_description(scanner.rest());
    cabling_.nodes[node].device_id = std::exchange(device_id_, 0);
    current_ = node;
  }

  // [1] "H-e09d7303007a4bd8"[1](e09d7303007a4bd8) # "description" lid 647 4xNDR
  void read_port(Scanner& scanner, int line) {
    if (!current_) fail_at(line, "a port comes before any Switch or Ca; is the top of the file missing?");
    const int node = *current_;
    const int port = scanner.port();
    if (port > ports_) fail_at(line, "port {} is on a node with {} ports", port, ports_);
    const int far = node_named(scanner.need(scanner.enclosed('"', '"'), "a quoted node id"));
    const int far_port = scanner.port();
    const std::string_view comment = scanner.rest();
    if (!described_.contains(far)) cabling_.nodes[far].description = quoted_description(comment);

    std::string_view rate;
    for (const std::string_view word : split(comment.substr(comment.rfind('"') + 1))) {
      if (parse_lanes(word)) rate = word;
    }
    cabling_.add({node, port, far, far_port, line}, parse_lanes(rate),
                 rate.substr(rate.find_first_of("xX") + 1));
    has_cables_ = true;
  }

  Cabling cabling_;
  std::set<int> described_;
  std::optional<int> current_;
  int ports_ = 0;
  int device_id_ = 0;
  bool has_cables_ = false;
};

// "CA 134 1 0x7cfe9003003b4bde". Returns the node and its port.
std::pair<int, int> read_end(Scanner& scanner, InfinibandBuilder& nodes) {
  const std::string_view type = scanner.word();
  scanner.need(type == "CA" || type == "SW" || type == "RT" ? to_integer(scanner.word()) : std::nullopt,
               "CA or SW and a LID");
  const int port = scanner.need(to_integer<uint8_t>(scanner.word()), "a port number");
  const uint64_t guid = scanner.need(to_integer<uint64_t>(scanner.word(), 16), "a GUID");
  const int node = nodes.node(fmt::format("{} {:#018x}", type, guid));
  nodes[node].is_switch = type != "CA";
  nodes[node].guid = guid;
  return {node, port};
}

}  // namespace

Inventory read_ibnetdiscover(std::string_view text) { return RecordReader().read(text); }

bool is_port_list_line(std::string_view line) {
  const std::vector<std::string_view> words = split(line.substr(0, 32));
  return words.size() > 1 && (words[0] == "CA" || words[0] == "SW" || words[0] == "RT") &&
         to_integer(words[1]);
}

// CA 134 1 0x7cfe9003003b4bde 4x EDR - SW 1719 10 0x7cfe9003009ce5b0 ( 'o0001 HCA-1' - 'leaf' )
Inventory read_ibnetdiscover_ports(std::string_view text) {
  Cabling cabling;
  InfinibandBuilder& nodes = cabling.nodes;
  for (Lines lines(text); lines.next();) {
    if (!is_port_list_line(lines.text())) continue;
    Scanner scanner(lines);
    const auto [node, port] = read_end(scanner, nodes);
    const std::optional<int> lanes = parse_lanes(scanner.word());
    const std::string_view speed = scanner.word();
    const bool connected = scanner.rest().starts_with('-');
    if (!connected) {
      if (!scanner.rest().starts_with('\'') || !scanner.rest().substr(1).ends_with('\''))
        scanner.need<int>({}, "a far end or a quoted name");
      nodes[node].description = scanner.rest().substr(1, scanner.rest().size() - 2);
      continue;
    }
    scanner.word();
    const auto [far, far_port] = read_end(scanner, nodes);
    const std::string_view names = scanner.rest();
    const size_t first = names.find('\'');
    const size_t middle = first == kNowhere ? kNowhere : names.find("' - '", first + 1);
    const size_t last = names.rfind('\'');
    if (middle == kNowhere || last <= middle + 4 || !names.ends_with(')'))
      scanner.need<int>({}, "( 'name' - 'name' )");
    nodes[node].description = names.substr(first + 1, middle - first - 1);
    nodes[far].description = names.substr(middle + 5, last - middle - 5);
    cabling.add({node, port, far, far_port, lines.number()}, lanes, speed);
  }
  // A sweep can miss the far side of a switch, but more than one lone end, or one at an adapter, means a cut.
  const std::vector<Cabling::Mention> lone = cabling.listed_from_one_end();
  for (const Cabling::Mention& mention : lone) {
    if (!nodes[mention.node].is_switch || !nodes[mention.far_node].is_switch) cabling.refuse_lone(mention);
  }
  if (lone.size() > 1) cabling.refuse_lone(lone.back());
  Inventory inventory = std::move(nodes).finish();
  if (!lone.empty()) {
    inventory.notes.push_back(
        fmt::format("the cable on line {} is listed from one end only, so part of the fabric may be missing",
                    lone.front().line));
  }
  return inventory;
}

}  // namespace weft
