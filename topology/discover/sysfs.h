#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "topology/model/hardware.h"

namespace weft::sysfs {

using Path = std::filesystem::path;

// Each of these gives nothing for a path that is missing or cannot be read.
std::string read(const Path& file);                 // its first line, trimmed
std::vector<std::string> list(const Path& folder);  // in natural order
bool exists(const Path& path);
// The bus id of the PCI function that a class device belongs to.
std::string bus_id_of(const Path& class_device);
std::string driver_of(const Path& root, const std::string& bus_id);

// Fills in the id and links, and the NUMA node where it is unknown.
void read_pci(const Path& root, Pci& pci);

}  // namespace weft::sysfs
