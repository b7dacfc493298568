#include "tools/completion/completion.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>

namespace weft::tools {
namespace {

// Its help is such a list as "Format for the network: plain, bfloat16 or int8". Options that also take other
// spellings of their names have no validator to ask.
std::vector<std::string> names_in_help(std::string help) {
  if (const size_t colon = help.rfind(": "); colon != std::string::npos) help.erase(0, colon + 2);
  for (const char* separator : {"; or ", " or ", ", "})
    help = CLI::detail::find_and_replace(help, separator, ",");
  const bool is_list = help.find(',') != std::string::npos &&
                       help.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-,") == std::string::npos;
  return is_list ? CLI::detail::split(help, ',') : std::vector<std::string>();
}

std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();  // CLI::IsMember makes it "TEXT:{cpu,cuda}"
  const size_t open = type.find('{');
  if (open == std::string::npos) return names_in_help(option.get_description());
  return CLI::detail::split(type.substr(open + 1, type.find('}') - open - 1), ',');
}

bool may_be_path(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  return type == "TEXT" || type.ends_with("FILE");
}

bool takes_value(const CLI::Option& option) { return option.get_items_expected_min() > 0; }

// CLI11 leaves what has no group out of the help.
template <class Part>
bool is_listed(const Part* part) {
  return !part->get_group().empty();
}

// Where the words before the last one have led.
struct Position {
  const CLI::App* command;
  const CLI::Option* awaits_value = nullptr;
  size_t positionals = 0;
  size_t program = 0;  // the number of the word that names one
};

Position follow(const CLI::App& app, const std::vector<std::string>& words) {
  Position at{&app};
  for (size_t index = 0; index + 1 < words.size() && at.program == 0; ++index) {
    const std::string& word = words[index];
    const auto named =
        at.command->get_subcommands([&](const CLI::App* command) { return command->check_name(word); });
    if (at.awaits_value != nullptr) {
      at.awaits_value = nullptr;
    } else if (word == "--" && at.command->get_prefix_command()) {
      at.program = index + 2;
    } else if (word.starts_with('-')) {
      const CLI::Option* const option = at.command->get_option_no_throw(word == "-np" ? "--np" : word);
      if (option != nullptr && takes_value(*option)) at.awaits_value = option;
    } else if (!named.empty()) {
      at = {named.front()};
    } else if (at.command->get_prefix_command()) {
      at.program = index + 1;
    } else {
      ++at.positionals;
    }
  }
  return at;
}

const CLI::Option* next_positional(const Position& at) {
  size_t taken = 0;
  for (const CLI::Option* option : at.command->get_options()) {
    if (option->get_positional()) taken += option->get_items_expected_max();
    if (taken > at.positionals) return option;
  }
  return nullptr;
}

using Candidates = std::map<std::string, std::string>;  // with their descriptions

Candidates options_of(const CLI::App& command) {
  Candidates candidates;
  for (const CLI::Option* option : command.get_options(is_listed<CLI::Option>)) {
    for (const std::string& name : option->get_snames()) candidates["-" + name] = option->get_description();
    for (const std::string& name : option->get_lnames()) candidates["--" + name] = option->get_description();
  }
  return candidates;
}

Candidates subcommands_of(const CLI::App& app) {
  Candidates candidates;
  for (const CLI::App* command : app.get_subcommands(is_listed<CLI::App>))
    candidates[command->get_name()] = command->get_description();
  return candidates;
}

std::string offer(const Candidates& candidates, const std::string& word) {
  std::string answer = "words\n";
  for (const auto& [name, description] : candidates) {
    if (name.starts_with(word))
      answer += fmt::format("{}\t{}\n", name, description.substr(0, description.find('\n')));
  }
  return answer;
}

// `prefix` is the part of the word before the value, as in --format=.
std::string offer_values(const CLI::Option& option, const std::string& word, const std::string& prefix = "") {
  Candidates candidates;
  for (const std::string& choice : choices_of(option)) candidates[prefix + choice];
  return candidates.empty() && may_be_path(option) ? "files\n" : offer(candidates, word);
}

std::string complete(const CLI::App& app, const std::vector<std::string>& words) {
  const Position at = follow(app, words);
  const std::string& word = words.back();
  if (at.program != 0) return fmt::format("program {}\n", at.program);
  if (at.awaits_value != nullptr) return offer_values(*at.awaits_value, word);
  if (word.starts_with('-')) {
    const std::string name = word.substr(0, word.find('='));
    const CLI::Option* const option = name == word ? nullptr : at.command->get_option_no_throw(name);
    return option != nullptr ? offer_values(*option, word, name + "=") : offer(options_of(*at.command), word);
  }
  if (at.command->get_prefix_command()) return fmt::format("program {}\n", words.size());
  if (const CLI::Option* const positional = next_positional(at)) return offer_values(*positional, word);
  const Candidates subcommands = subcommands_of(*at.command);
  return offer(subcommands.empty() ? options_of(*at.command) : subcommands, word);
}

}  // namespace

Action define_completion(CLI::App& command) {
  static const std::map<std::string, const char*> scripts{
#include "completion_scripts.inc"
  };
  const auto shell = std::make_shared<std::string>();
  command.add_option("shell", *shell, "Whose script to print")->check(CLI::IsMember(scripts))->required();
  command.footer("For this shell alone: source <(weft completion bash)");
  return [shell] {
    fmt::print("{}", scripts.at(*shell));
    return kExitSuccess;
  };
}

int print_completions(const CLI::App& app, const std::vector<std::string>& words) {
  fmt::print("{}", complete(app, words.empty() ? std::vector<std::string>{""} : words));
  return kExitSuccess;
}

}  // namespace weft::tools
