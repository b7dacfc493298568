#include <CLI/CLI.hpp>

#include <cstdio>
#include <memory>

#include "support/error.h"
#include "support/log.h"
#include "support/text.h"
#include "tools/command.h"
#include "tools/topo/live.h"
#include "topology/catalogue/presets.h"
#include "topology/json.h"
#include "topology/read/read.h"
#include "topology/write/writers.h"

namespace weft::tools {
namespace {

constexpr size_t kMostWarningsShown = 40;

struct TopoOptions {
  std::vector<std::string> sources;
  std::string slurm_topology;
  std::optional<std::string> preset;
  std::optional<int> hosts;
  std::string network = "infiniband";
  std::string format = "text";
  bool no_switches = false;
  bool strict = false;
  bool list_presets = false;
};

std::optional<Topology> load(const TopoOptions& options) {
  if (options.preset) {
    return make_preset(*options.preset,
                       {.hosts = options.hosts,
                        .network = options.network == "ethernet" ? Network::ethernet : Network::infiniband});
  }
  if (!options.sources.empty()) return read_topology(options.sources, options.slurm_topology);
  return discover_cluster(!options.no_switches);
}

std::string render(const Topology& topology, const std::string& format) {
  if (format == "dot") return to_dot(topology);
  if (format == "svg") return to_svg(topology);
  if (format == "slurm") return to_slurm(topology);
  if (format == "slurm-tree") return to_slurm(topology, SlurmPlugin::tree);
  if (format == "slurm-block") return to_slurm(topology, SlurmPlugin::block);
  return to_text(topology);
}

std::string preset_list() {
  std::string text;
  for (const Preset& preset : Catalogue::standard().presets) {
    const std::string aliases = preset.aliases.empty() ? "" : "; also " + join(preset.aliases, ", ");
    text += printable(fmt::format("{:16}{} x ({} x {}, {} x {}){}", preset.name, preset.hosts, preset.gpus,
                                  preset.gpu, preset.nic_names.size(), preset.nic, aliases)) +
            '\n';
  }
  return text;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    fail_errno("write the output");
}

void remark_on(const Topology& topology, const std::vector<Warning>& warnings) {
  for (const std::string& note : topology.inventory().notes) log_line("note: " + printable(note));
  for (size_t index = 0; index < std::min(warnings.size(), kMostWarningsShown); ++index)
    warn("{}", to_string(warnings[index]));
  if (warnings.size() > kMostWarningsShown)
    warn("{} more; --format json lists them all", warnings.size() - kMostWarningsShown);
}

int run(const TopoOptions& options) {
  if (options.list_presets) {
    print(preset_list());
    return kExitSuccess;
  }
  const std::optional<Topology> topology = load(options);
  if (!topology) return kExitSuccess;
  const std::vector<Warning> warnings = find_warnings(*topology);
  // Open MPI 5 moves an unfinished line of stdout into whatever comes on stderr, so a document goes last.
  if (options.format != "text") remark_on(*topology, warnings);
  if (options.format == "json") {
    write_json(*topology, warnings, print);
  } else {
    print(render(*topology, options.format));
  }
  if (options.format == "text") remark_on(*topology, warnings);
  return options.strict && !warnings.empty() ? kExitFailure : kExitSuccess;
}

}  // namespace

Action define_topo(CLI::App& command) {
  const auto options = std::make_shared<TopoOptions>();
  // One value each time: CLI11 would otherwise split a name such as "[a,b]".
  CLI::Option* from = command
                          .add_option("--from", options->sources,
                                      "Read this file (- for standard input); repeat it to merge several")
                          ->type_name("[HOSTS=]FILE")
                          ->allow_extra_args(false);
  command
      .add_option("--slurm-topology", options->slurm_topology, "Which topology of a topology.yaml to read")
      ->type_name("NAME")
      ->needs(from);
  CLI::Option* preset = command.add_option("--preset", options->preset, "Show a system from the catalogue")
                            ->type_name("NAME")
                            ->excludes(from);
  command.add_option("--hosts", options->hosts, "How many hosts the preset has")->needs(preset);
  command.add_option("--network", options->network, "The preset's network")
      ->check(CLI::IsMember({"infiniband", "ethernet"}))
      ->capture_default_str()
      ->needs(preset);
  CLI::Option* list = command.add_flag("--list-presets", options->list_presets, "List the presets");
  command.add_option("--format", options->format, "What to print")
      ->check(CLI::IsMember({"text", "json", "dot", "svg", "slurm", "slurm-tree", "slurm-block"}))
      ->capture_default_str()
      ->excludes(list);
  command.add_flag("--no-switches", options->no_switches, "Do not sweep InfiniBand or ask lldpd")
      ->excludes(from, preset);
  command.add_flag("--strict", options->strict, "Exit with 1 if there is a warning");
  command.footer("Without --from or --preset it shows this host or, under a launcher, the job's hosts.");
  return [options] { return run(*options); };
}

}  // namespace weft::tools
