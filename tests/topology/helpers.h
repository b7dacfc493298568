#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "support/text.h"
#include "topology/read/read.h"

namespace weft::testing {

// The one-host fixtures all describe one invented machine, node1, and the fabrics a cluster of four of them.
inline constexpr std::array kFixtures{"nccl.xml",
                                      "hwloc1.xml",
                                      "hwloc2.xml",
                                      "hwloc3.xml",
                                      "nvidia-smi.txt",
                                      "ibnetdiscover.txt",
                                      "ibnetdiscover-ports.txt",
                                      "slurm-tree.conf",
                                      "slurm-block.conf",
                                      "slurm.yaml",
                                      "weft.json"};

inline std::string fixture_path(const std::string& name) {
  return WEFT_SOURCE_DIR "/tests/topology/fixtures/" + name;
}
inline std::string fixture(const std::string& name) { return read_text_file(fixture_path(name)); }

// Real machines' files, which are not part of the project.
inline constexpr const char* kSamples = WEFT_SOURCE_DIR "/../shared/topologies/";
#define SKIP_WITHOUT_SAMPLES() \
  if (!std::filesystem::exists(kSamples)) GTEST_SKIP() << "there is no " << kSamples

inline Topology parse(std::string_view text) { return Topology(read_inventory(text)); }

// The message of the Failure that `work` throws.
template <class Work>
std::string refusal(Work work) {
  try {
    work();
  } catch (const Failure& failure) {
    return failure.what();
  }
  return "accepted";
}

inline std::string replace_all(std::string text, std::string_view old_part, std::string_view new_part) {
  for (size_t at = 0; (at = text.find(old_part, at)) != std::string::npos; at += new_part.size())
    text.replace(at, old_part.size(), new_part);
  return text;
}

// Throws if there is none.
inline std::string replace_first(std::string text, std::string_view old_part, std::string_view new_part) {
  return text.replace(text.find(old_part), old_part.size(), new_part);
}

// Throws where it is unknown.
template <class T>
T known(const std::optional<T>& value) {
  if (!value) fail(ErrorCode::internal, "a value is unknown");
  return *value;
}

// The name of each GPU's NIC.
inline std::vector<std::string> nics_of_gpus(const HostType& type) {
  std::vector<std::string> names;
  names.reserve(type.nic_of_gpu.size());
  for (const std::optional<int>& nic : type.nic_of_gpu)
    names.push_back(nic ? type.hardware->known_nics()[*nic].name : "");
  return names;
}

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "weft-test-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) fail_errno("make a scratch folder");
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  // Returns the file's path.
  std::string write(const std::string& name, std::string_view content) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name) << content;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace weft::testing
