#include <random>

#include "tests/topology/exercise.h"
#include "tests/topology/helpers.h"

namespace weft::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

std::string refusal_of(const std::string& text) {
  return refusal([&] { parse(text); });
}

std::string repeat(std::string_view part, int times) {
  std::string text;
  for (int time = 0; time < times; ++time) text += part;
  return text;
}

TEST(Pastes, GiveTheSameAsTheCleanFile) {
  for (const char* name : kFixtures) {
    const std::string clean = fixture(name);
    const std::vector<std::pair<const char*, std::string>> pastes{
        {"CRLF", replace_all(clean, "\n", "\r\n")},
        {"BOM", "\xef\xbb\xbf" + clean},
        {"spaces", replace_all(clean, "\t", "    ")},
        {"no-break spaces", replace_all(clean, "\t", "\xc2\xa0 ")},
        {"narrow no-break spaces", replace_all(clean, "\t", "\xe2\x80\xaf ")},
        {"indented", "    " + replace_all(clean, "\n", "\n    ")},
        {"trailing blanks", replace_all(clean, "\n", "  \n")},
        {"colours", "\x1b[4m" + replace_all(clean, "\n", "\x1b[0m\n\x1b[1;32m")},
        {"prompts", "ops@login:~$ cat file\n" + clean + "ops@login:~$ \n"},
        {"a root prompt", "[root@node1 ~]# cat file\n" + clean},
        {"a conda prompt", "(base) ops@login:~/x$ ssh node1 cat 'file'\n" + clean},
        {"a code fence", "```\n" + clean + "```\n"},
        {"zsh's prompts", "➜  ~ cat file\n" + clean + "➜  ~ \n"},
        {"PowerShell and ssh", "PS C:\\> ssh n cat file\n" + clean + "Connection to n closed.\nPS C:\\> "},
        {"a web page", "Mine:\n<details>\n<summary>topo</summary>\n\n```\n" + clean + "```\n</details>\n"},
        {"a mail", "> " + replace_all("$ cat file\n" + clean, "\n", "\n> ")},
        {"pdsh", "$ pdsh -w node1 cat file\nnode1: " + replace_all(clean, "\n", "\nnode1: ")},
        {"a help text", "$ tool -h\n  <no arguments>  (a summary)\n$ cat file\n" + clean},
        {"no last newline", clean.substr(0, clean.size() - 1)}};
    for (const auto& [how, text] : pastes) {
      SCOPED_TRACE(fmt::format("{}, {}", name, how));
      EXPECT_NO_THROW(EXPECT_TRUE(parse(text) == parse(clean)));
    }
  }
}

TEST(Pastes, OfTwoLabelledHostsAreNotReadAsOne) {
  const auto labelled = [](const std::string& label) {
    return label + replace_all(fixture("nvidia-smi.txt"), "\n", "\n" + label) + "\n";
  };
  EXPECT_THAT(refusal_of(labelled("node1: ") + labelled("node2: ")),
              HasSubstr("give each host a file of its own"));
}

TEST(Pastes, OfAMatrixSurviveJoinedHeadingsTablesAndOtherOutput) {
  const std::string clean = fixture("nvidia-smi.txt");
  const std::string heading = clean.substr(0, clean.find('\n'));
  const std::string glued = replace_first(clean, heading, replace_all(heading, "\t", ""));
  const std::string table =
      "|" + replace_all(replace_all(clean.substr(0, clean.find("\n\n")), "\t", " | "), "\n", " |\n| ");
  const std::string peer_access = "\n GPU0 GPU1\nGPU0 X CNS\nGPU1 CNS X\n\nLegend:\n X = Self\n";
  for (const std::string& text :
       {glued, replace_first(clean, "NIC0\tNIC1", "NIC0NIC1"), replace_first(clean, "GPU0", "[4mGPU0"),
        replace_first(table, "\n", "\n|---|:-:|\n") + clean.substr(clean.find("\n\n")), clean + peer_access,
        peer_access + clean, "{'devices': 4}\n<!-- paste below -->\nGPU0 is the slow one:\n" + clean}) {
    EXPECT_NO_THROW(EXPECT_TRUE(parse(text) == parse(clean))) << text;
  }
  EXPECT_THAT(refusal_of(glued + clean), HasSubstr("a second matrix begins"));
  EXPECT_THAT(refusal_of(clean + glued), HasSubstr("a second matrix begins"));
  EXPECT_THAT(refusal_of(replace_first(clean, "GPU0\t X ", "GPU0X") + clean),
              HasSubstr("has a row but no column"));
  EXPECT_THAT(refusal_of(clean.substr(heading.size())), HasSubstr("has no heading"));
}

TEST(Pastes, AMatrixAfterOtherTextIsNeverPassedOver) {
  const std::string clean = fixture("nvidia-smi.txt");
  const std::string labelled = "n2: " + replace_all(clean, "\n", "\nn2: ") + "\n";
  const std::string one_line = replace_all(clean, "\n", " ") + "\n";
  for (const std::string& text : {labelled + clean, clean + labelled, one_line + clean,
                                  labelled + replace_all(labelled, "n2: ", "n3: ")})
    EXPECT_THAT(refusal_of(text), HasSubstr("other text comes before a matrix's row")) << text;
}

TEST(Pastes, OutputThatIsNotReadGetsANote) {
  const auto has_note = [](const std::string& text) {
    return join(read_inventory(text).notes, "\n").find("is not read") != std::string::npos;
  };
  EXPECT_TRUE(has_note(fixture("hwloc2.xml") + fixture("nvidia-smi.txt")));
  EXPECT_TRUE(has_note(fixture("nvidia-smi.txt") + fixture("slurm-tree.conf")));
  for (const char* name : kFixtures) EXPECT_FALSE(has_note(fixture(name))) << name;
}

TEST(Pastes, AMatrixNeedsNoLegend) {
  const std::string text = fixture("nvidia-smi.txt");
  EXPECT_EQ(parse(text.substr(0, text.find("NIC Legend"))).summary(), parse(text).summary());
}

// Slurm's files are left out: one cut between entries is a valid file.
TEST(Truncation, AtAnyByteIsRefusedWithALineOrLosesNothing) {
  for (const std::string name : kFixtures) {
    if (name.starts_with("slurm")) continue;
    const std::string text = fixture(name);
    const Topology whole = parse(text);
    for (size_t length = 1; length < text.size(); length += 1 + text.size() / 1500) {
      try {
        const Topology cut = parse(text.substr(0, length));
        ASSERT_EQ(cut.summary(), whole.summary()) << name << " cut at " << length;
        ASSERT_EQ(cut.fabric().cables.size(), whole.fabric().cables.size()) << name << " cut at " << length;
      } catch (const Failure& failure) {
        ASSERT_THAT(failure.what(), ContainsRegex("^(line [0-9]+|no line begins|is empty)")) << name;
      }
    }
  }
}

TEST(Truncation, ASlurmTreeWithoutItsRootGetsANote) {
  const std::string leaves = "SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\n";
  EXPECT_THAT(read_inventory(leaves).notes, ::testing::ElementsAre(HasSubstr("2 switches have none above")));
  EXPECT_TRUE(read_inventory(leaves + "SwitchName=root Switches=a,b").notes.empty());
}

TEST(Contradictions, AreRefusedWithTheirPlace) {
  struct Case {
    const char* file;
    const char* old_part;
    const char* new_part;
    const char* message;
  };
  for (const Case& each : std::vector<Case>{
           {"nvidia-smi.txt", "GPU1\tNV6", "GPU1\tNV4", "line 3: GPU1 to GPU0 is NV4, which contradicts"},
           {"nvidia-smi.txt", "GPU2\tNV6\tNV6", "GPU2\tNV6", "line 4: "},
           {"nvidia-smi.txt", "NIC1: mlx5_1", "NIC7: mlx5_1", "line 12: the legend names NIC7"},
           {"nccl.xml", "count=\"6\"", "count=\"5\"", "line 13: 6 NVLinks lead to 0000:13:00.0"},
           {"nccl.xml", "busid=\"0000:14", "busid=\"0000:13", "line 11: bus id 0000:13:00.0 is listed twice"},
           {"hwloc2.xml", "nbobjs=\"4\"", "nbobjs=\"5\"", "does not fit nbobjs"},
           {"hwloc3.xml", "\"3.0\"", "\"4.0\"", "line 2: this is hwloc XML 4.0"},
           {"ibnetdiscover.txt", "0200\"[1]", "0200\"[2]", "already leads to"},
           {"slurm-tree.conf", "leaf[0-1]", "leaf[0-2]", "line 2: switch leaf2 is never defined"},
           {"slurm-tree.conf", "leaf[0-1]", "leaf[0-1],root", "line 2: switch root is below itself"},
           {"slurm-tree.conf", "node[1-2]", "node[1-2", "line 3: the list 'node[1-2,login' has a '['"},
           {"slurm-tree.conf", "node[1-2]", "node[2-1]",
            "line 3: the list 'node[2-1],login' has a bad range"},
           {"slurm-block.conf", "19-34", "18-34", "line 2: tray18 is in both rack1 and rack2"},
           {"slurm.yaml", "children:", "childern:", "line 16: 'childern' is not a key"},
           {"weft.json", "\"version\": 1", "\"version\": 2", "this Weft reads version 1"},
           {"weft.json", "\"gpus\":16", "\"gpus\":17", ".summary contradicts"},
           {"weft.json", "\"lanes\":4", "\"lanes\":\"4\"", ".fabric.cables[0].lanes must be a whole number"},
           {"weft.json", "\"type\":0", "\"type\":0,\"type\":1", ".hosts.type is given twice"}}) {
    EXPECT_THAT(refusal_of(replace_first(fixture(each.file), each.old_part, each.new_part)),
                HasSubstr(each.message));
  }
  EXPECT_THAT(refusal_of(repeat(fixture("nvidia-smi.txt"), 2)), HasSubstr("line 14: a second matrix"));
}

TEST(Limits, AreEnforcedBeforeTheWorkIsDone) {
  EXPECT_THAT(refusal_of("SwitchName=s Nodes=n[0-4000000000]"), HasSubstr("passes the limit"));
  EXPECT_THAT(refusal_of("SwitchName=s Nodes=" + repeat("n[0-99]", 30)), HasSubstr("passes the limit"));
  EXPECT_THAT(refusal_of("<system>" + repeat("<cpu>", 100'000) + repeat("</cpu>", 100'000) + "</system>"),
              HasSubstr("nested more than 64 deep"));
  EXPECT_THAT(refusal_of(repeat("{\"a\":", 100'000)), HasSubstr("nested more than 32 deep"));
  EXPECT_THAT(refusal_of("- topology: " + repeat("[", 100'000)), HasSubstr("bad YAML"));
  std::string heading = "GPU0";
  std::string rows = "\nGPU0 X SYS";
  for (int nic = 0; nic < 600; ++nic) {
    heading += fmt::format(" NIC{}", nic);
    rows += fmt::format("\nNIC{} SYS", nic);
  }
  EXPECT_THAT(refusal_of(heading + rows), HasSubstr("more than 512"));

  const ScratchFolder folder;
  const std::string sparse = folder.write("large", "");
  std::filesystem::resize_file(sparse, kMaxFileBytes + 1);
  EXPECT_THAT(refusal([&] { read_topology({sparse}); }), HasSubstr("larger than the limit of 1 GiB"));
  EXPECT_THAT(refusal([&] { read_topology({"/dev/zero"}); }), HasSubstr("is not UTF-8 text"));
}

// The generator's raw output is the same everywhere; the standard's distributions are not.
std::string mutate(std::string text, std::mt19937& random) {
  constexpr std::array kInserts{"0",  "-1", "4294967296", "999", "1e400", "\"", "[",    "]",   "\n",
                                "\\", ",",  "null",       "<",   "=",     " ",  "\x1b", "\xff"};
  for (size_t edits = 1 + random() % 3; edits > 0 && !text.empty(); --edits) {
    const size_t at = random() % text.size();
    const size_t line = text.rfind('\n', at) + 1;
    const size_t line_length = text.find('\n', line) + 1 - line;
    const size_t digit = std::min(text.find_first_of("0123456789", at), text.size());
    switch (random() % 7) {
      case 0: text.erase(at, random() % 16); break;
      case 1: text[at] = static_cast<char>(random()); break;
      case 2: text.insert(at, kInserts[random() % kInserts.size()]); break;
      case 3: text.erase(line, line_length); break;
      case 4: text.insert(line, text.substr(line, line_length)); break;
      case 5: text.replace(digit, 1, kInserts[random() % 5]); break;
      default: text.replace(digit, 1, std::to_string(random() % 10));
    }
  }
  return text;
}

TEST(Mutations, AreRefusedOrSurviveEveryWriter) {
  constexpr int kSeeds = 500;
  for (const char* name : kFixtures) {
    const std::string text = fixture(name);
    int accepted = 0;
    for (int seed = 0; seed < kSeeds; ++seed) {
      std::mt19937 random(seed);
      const std::string mutant = mutate(text, random);
      ASSERT_NO_THROW(accepted += static_cast<int>(exercise([&] { return read_inventory(mutant); })))
          << name << ", seed " << seed;
    }
    // Both outcomes must be common for this to test anything.
    EXPECT_GT(accepted, kSeeds / 50) << name;
    EXPECT_LT(accepted, kSeeds - kSeeds / 50) << name;
  }
}

}  // namespace
}  // namespace weft::testing
