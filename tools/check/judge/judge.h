// From measurements to findings. Nothing here measures, so a test can state any pattern.
#pragma once

#include "tools/check/judge/expectation.h"

namespace weft::checking {

Verdict judge(const Layout& layout, const Measurements& measured, const Standards& standards);

// The parts of judge().
void judge_network(const Layout& layout, const Measurements& measured, const Standards& standards,
                   Verdict& verdict);
void judge_figures(const Layout& layout, const Measurements& measured, const Standards& standards,
                   Verdict& verdict);
void judge_inventory(const Layout& layout, const Measurements& measured, const Standards& standards,
                     Verdict& verdict);
void judge_coverage(const Layout& layout, const Standards& standards, Verdict& verdict);
void judge_health(const Layout& layout, const Measurements& measured, Verdict& verdict);

// What each figure should be, in the order of Measurements::figures.
std::vector<Expected> expect_figures(const Layout& layout, const Measurements& measured,
                                     const Standards& standards);
bool falls_short(const Figure& figure, double value, const Expected& expected);

// "gpu-memory"
std::string_view figure_name(Probe probe);
std::string_view figure_unit(Probe probe);
// "gpu-memory GPU3": how a saved run knows a host's figure.
std::string figure_key(std::string_view name, std::string_view device);

// "node[01-04]"
std::string host_names(const Layout& layout, const std::vector<int>& hosts);
// Three digits, and no exponent.
std::string rounded(double value);

}  // namespace weft::checking
