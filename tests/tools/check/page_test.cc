#include <gmock/gmock.h>

#include <regex>

#include "support/text.h"
#include "tests/tools/check/runs.h"
#include "tests/tools/check/simulation.h"
#include "topology/catalogue/presets.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kHostileName = R"(=1+1,"<script>document.title='run'</script><img src=x>&amp;)";

// In a map, and not in its legend, where cells have no title.
bool has_slow_cell(const std::string& page) {
  return page.find(R"(#ec8a3c"><title>)") != page.npos || page.find(R"(#b3261e"><title>)") != page.npos;
}

// Loads the page beside it in a frame, and lists what a reader would stumble over.
constexpr const char* kInspector =
    R"(<iframe src="page.html" width="1280" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, faults = [];
  const all = (selector, within = page) => [...within.querySelectorAll(selector)];
  if (all('script').length || all('img').length > 1) faults.push('markup from a name');
  if (all('img').some(image => !image.naturalWidth)) faults.push('a broken picture');
  if (page.documentElement.scrollWidth > page.documentElement.clientWidth) faults.push('too wide');
  for (const svg of all('svg')) {
    const frame = svg.getBoundingClientRect();
    const labels = all('text', svg).map(text => [text.textContent, text.getBoundingClientRect()]);
    labels.forEach(([name, a], index) => {
      if (a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - 1) faults.push('cut off: ' + name);
      if (Math.max(a.width, a.height) < 10) faults.push('too small: ' + name);
      for (const [other, b] of labels.slice(0, index)) {
        const overlap = Math.min(a.right - b.left, b.right - a.left, a.bottom - b.top, b.bottom - a.top);
        if (overlap > 2) faults.push(name + ' covers ' + other);
      }
    });
  }
  document.querySelector('pre').textContent = `first: ${all('h2')[0].textContent}; charts: ${all('svg').length}; faults: [${faults}]`;
};
</script>)";

// With no network at all.
void expect_legible(const Scratch& scratch, int charts, const std::string& variant = "") {
  if (run({"sh", "-c", "command -v chromium && unshare --net true"}).status != 0)
    GTEST_SKIP()
        << "it needs Chromium, which `./dev test check` installs, and the right to make a network namespace";
  const auto browse = [&](const std::string& action, const std::string& file) {
    return run({"unshare", "--net", "chromium", "--headless", "--no-sandbox", "--disable-gpu",
                "--allow-file-access-from-files", "--window-size=1280,2400",
                "--user-data-dir=" + scratch.path("profile"), action, "file://" + file});
  };
  const std::string dom = browse("--dump-dom", scratch.write("inspector.html", kInspector)).out;
  EXPECT_THAT(dom.substr(0, dom.find("<script>")),
              HasSubstr(fmt::format("first: Findings; charts: {}; faults: []", charts)));
  if (const char* folder = std::getenv("SCREENSHOTS")) {
    browse(fmt::format("--screenshot={}/{}{}.png", folder,
                       ::testing::UnitTest::GetInstance()->current_test_info()->name(), variant),
           scratch.path("page.html"));
  }
}

checking::Report faulty_report(const Simulation::Shape& shape, const std::string& name) {
  Simulation cluster(shape);
  cluster.layout.hosts[3].name = name;
  cluster.sending = {{{0, 3}, 0.25}, {{1, shape.hosts - 2}, 0}};
  cluster.uplinks[{0, 2}] = 0.5;
  checking::Report report = cluster.check();
  report.topology = make_preset("dgx-h100", {.hosts = shape.hosts});
  return report;
}

TEST(Page, NamesStayText) {
  const checking::Report report = faulty_report({.rails = 2}, kHostileName);
  EXPECT_THAT(to_html(report), Not(HasSubstr("<script")));
  EXPECT_THAT(to_csv(report), HasSubstr(R"(,"'=1+1,""<script>)"));
  EXPECT_EQ(nlohmann::json::parse(to_json(report))["findings"][0]["hosts"][0], kHostileName);
  const Scratch scratch;
  scratch.write("page.html", to_html(report));
  expect_legible(scratch, 4);
}

TEST(Page, IsLegibleAt8Hosts) {
  const Scratch scratch;
  scratch.write("page.html",
                to_html(faulty_report({.rails = 2, .hosts_per_leaf = 2, .leaves_are_known = true}, "node3")));
  expect_legible(scratch, 4);
}

TEST(Page, OfASoundCluster) {
  for (const int hosts : {2, 256}) {
    Simulation cluster(
        {.hosts = hosts, .rails = 4, .hosts_per_leaf = 32, .leaves_are_known = true, .gpus = 4});
    for (int host = 0; host < hosts; ++host)
      cluster.health[host] = {.gpus = {{.name = "GPU0", .celsius = 50 + host % 9}},
                              .versions = {{"NVIDIA driver", "580.65.06"}}};
    checking::Report report = cluster.check();
    report.topology = make_preset("dgx-h100", {.hosts = hosts});
    const std::string page = to_html(report);
    EXPECT_THAT(page, HasSubstr("No fault found."));
    EXPECT_FALSE(has_slow_cell(page));
    const Scratch scratch;
    scratch.write("page.html", page);
    expect_legible(scratch, 4, std::to_string(hosts));
  }
}

TEST(Page, IsLegibleAt512Hosts) {
  const std::string page = to_html(
      faulty_report({.hosts = 512, .rails = 3, .hosts_per_leaf = 32, .leaves_are_known = true}, "node3"));
  EXPECT_LT(page.size(), 1'000'000);
  EXPECT_TRUE(has_slow_cell(page));
  const Scratch scratch;
  scratch.write("page.html", page);
  expect_legible(scratch, 5);
}

TEST(Page, OfABenchmark) {
  const Scratch scratch;
  const Outcome outcome =
      run({kWeft, "run", "-n", "4", "--", kWeft, "bench", "all-reduce", "-e", "256K", "-f", "8", "-n", "5",
           "--algorithm", "all", "--html", scratch.path("page.html")});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  expect_legible(scratch, 6);
}

// The links are so slow that the machine's load does not matter. Pairs inside a host are as fast as it
// allows.
TEST(Page, OfABenchmarkPaintsNoPairOfASoundClusterAsSlow) {
  const Cluster cluster({.hosts = 3, .slots = 2, .rails = 2, .rate = "200mbit"});
  SKIP_WITHOUT(cluster);
  const Scratch scratch;
  const Outcome outcome = run(cluster.mpirun({kWeft, "bench", "all-reduce", "-e", "64K", "-f", "8", "-n", "2",
                                              "--html", scratch.path("page.html")}));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const std::string page = read_text_file(scratch.path("page.html"));
  const std::regex cell(R"(#(\w+).><title>ranks (\d) and (\d): ([\d.]+))");
  std::vector<double> rates;
  for (std::sregex_iterator match(page.begin(), page.end(), cell), end; match != end; ++match) {
    if (std::stoi(match->str(2)) / 2 == std::stoi(match->str(3)) / 2) continue;
    EXPECT_THAT(match->str(1), ::testing::AnyOf("d3ebe2", "f7d154")) << match->str();
    rates.push_back(std::stod(match->str(4)));
  }
  ASSERT_EQ(rates.size(), 24);
  // Two pairs that share a rail get half of it each.
  EXPECT_GT(std::ranges::min(rates), 0.6 * std::ranges::max(rates));
  expect_legible(scratch, 3);
}

}  // namespace
}  // namespace weft::testing
