#include "tools/html/page.h"

#include <array>
#include <cctype>

#include "support/text.h"
#include "topology/write/writers.h"

namespace weft::html {
namespace {

constexpr size_t kMostOpenRows = 24;
constexpr size_t kMostOpenNotices = 12;

// The policy makes the browser itself refuse scripts and requests, whatever a name may hold.
constexpr std::string_view kHead = R"html(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1180px; margin: 2em auto; padding: 0 1.2em; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 1.7em }
h2 { margin: 1.7em 0 .5em; font-size: 1.2em; border-bottom: 1px solid #d8dde5 }
p { color: #4a5565; margin: .4em 0 .8em }
.notice { margin: .45em 0; padding: .55em .9em; border-left: 5px solid; border-radius: 3px }
.notice b { margin-right: .7em }
.notice small { color: #4a5565; display: inline-block }
.good { border-color: #2b7f66; background: #e9f5f0 }
.doubt { border-color: #c99700; background: #fdf6e0 }
.fault { border-color: #b3261e; background: #fcebe9 }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 480px), 1fr)); gap: 1.2em 2em }
figure { margin: 0 }
figcaption, summary { font-weight: 600; margin: .6em 0 .3em }
details { margin-top: 1.1em }
summary { cursor: pointer }
svg { width: 100%; font-size: 12px; fill: #1c2430 }
.scroll { overflow-x: auto }
img { max-width: 100% }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2em 1.4em .2em 0; text-align: left; border-bottom: 1px solid #e6e9ee }
.number { text-align: right }
</style>
)html";

std::string percent_encode(std::string_view bytes) {
  std::string encoded;
  for (const unsigned char byte : bytes) {
    const bool is_plain =
        std::isalnum(byte) != 0 || std::string_view(" .,-=/:").find(byte) != std::string_view::npos;
    encoded += is_plain ? std::string(1, byte) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

bool is_number(const std::string& cell) {
  return cell.find_first_not_of("0123456789.-") == std::string::npos;
}

}  // namespace

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    const bool is_special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    escaped += is_special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return escaped;
}

Page::Page(std::string_view title, std::string_view summary)
    : source_(fmt::format("{0}<title>{1}</title></head><body>\n<h1>{1}</h1>\n", kHead, escape(title))) {
  paragraph(summary);
}

void Page::heading(std::string_view text) { source_ += fmt::format("<h2>{}</h2>\n", escape(text)); }
void Page::paragraph(std::string_view text) { source_ += fmt::format("<p>{}</p>\n", escape(text)); }

void Page::notices(const std::vector<Notice>& list) {
  constexpr std::array kClasses{"good", "doubt", "fault"};
  for (size_t index = 0; index < list.size(); ++index) {
    if (index == kMostOpenNotices)
      source_ += fmt::format("<details><summary>{} more</summary>", list.size() - index);
    const auto& [tone, label, text, time] = list[index];
    source_ += fmt::format("<div class=\"notice {}\"><b>{}</b> {} <small>{}</small></div>\n",
                           kClasses[static_cast<int>(tone)], escape(label), escape(text), escape(time));
  }
  if (list.size() > kMostOpenNotices) source_ += "</details>\n";
}

void Page::figures(const std::vector<Markup>& list) {
  source_ += "<div class=\"figures\">\n";
  for (const Markup& figure : list) source_ += figure.source;
  source_ += "</div>\n";
}

void Page::table(std::string_view caption, const Row& header, const std::vector<Row>& rows) {
  if (rows.empty()) return;
  std::vector<bool> holds_numbers(header.size(), true);
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      holds_numbers[column] = holds_numbers[column] && is_number(row[column]);
  }
  const auto add_row = [&](const Row& row, std::string_view tag) {
    source_ += "<tr>";
    for (size_t column = 0; column < row.size(); ++column)
      source_ += fmt::format("<{0}{1}>{2}</{0}>", tag, holds_numbers[column] ? " class=\"number\"" : "",
                             escape(row[column]));
    source_ += "</tr>\n";
  };
  const bool is_long = rows.size() > kMostOpenRows;
  source_ +=
      fmt::format("<details{}><summary>{}{}</summary><div class=\"scroll\"><table>\n", is_long ? "" : " open",
                  escape(caption), is_long ? fmt::format(" ({} rows)", rows.size()) : "");
  add_row(header, "th");
  for (const Row& row : rows) add_row(row, "td");
  source_ += "</table></div></details>\n";
}

void Page::topology(const Topology& topology) {
  heading("Topology");
  try {
    source_ += fmt::format("<img alt=\"The hosts and their network\" src=\"data:image/svg+xml,{}\">\n",
                           percent_encode(to_svg(topology)));
  } catch (const Failure& failure) {
    paragraph(fmt::format("There is no picture: {}", failure.what()));
    const std::string text = to_text(topology);
    source_ += "<pre class=\"scroll\">";
    for (const std::string_view line : split(text, "\n")) source_ += escape(line) + '\n';
    source_ += "</pre>\n";
  }
}

std::string Page::finish() const { return source_ + "</body></html>\n"; }

}  // namespace weft::html
