#include "tests/launcher/helpers.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "launcher/process_state.h"

namespace weft::testing {

namespace fs = std::filesystem;

void JobTest::SetUp() {
  std::string name = fs::temp_directory_path() / "weft-test-XXXXXX";
  ASSERT_NE(::mkdtemp(name.data()), nullptr);
  folder = name;
  ::setenv("WEFT_JOBS_DIR", (folder / "jobs").c_str(), 1);
  ::setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", 1);
  ::setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", 1);
}

void JobTest::TearDown() {
  EXPECT_TRUE(eventually([&] { return processes().empty(); }))
      << "left: " << ::testing::PrintToString(processes());
  fs::remove_all(folder);
}

std::string JobTest::write_file(const std::string& name, const std::string& text) const {
  std::ofstream(folder / name) << text;
  return folder / name;
}

std::vector<int> processes_marked(const std::string& mark, const std::string& part) {
  std::vector<int> pids;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const int pid = static_cast<int>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (pid > 0 && count_of(contents_of(entry.path() / "environ"), mark) > 0 &&
        contents_of(entry.path() / "cmdline").find(part) != std::string::npos) {
      pids.push_back(pid);
    }
  }
  return pids;
}

std::vector<int> processes_named(const std::string& mark, const Command& names, int except) {
  std::vector<int> pids = processes_marked(mark);
  std::erase_if(pids, [&](int pid) {
    const std::string name = contents_of(fs::path("/proc") / std::to_string(pid) / "comm");
    return pid == except || std::ranges::count(names, name.substr(0, name.find('\n'))) == 0;
  });
  return pids;
}

void signal_all(const std::vector<int>& pids, int signal) {
  for (const int pid : pids) ::kill(pid, signal);
}

std::optional<Outcome> outcome_of(Process& process) {
  if (!eventually([&] { return launcher::process_state(process.pid()).is_exiting; })) return std::nullopt;
  return process.wait();
}

std::string JobTest::make_certificates() const {
  EXPECT_EQ(run({"openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=weft", "-keyout",
                 folder / "key.pem", "-out", folder / "cert.pem"})
                .status,
            0);
  fs::copy(folder / "cert.pem", folder / "ca.pem");
  return folder;
}

bool JobTest::jobs_left_nothing() const {
  return eventually([&] { return !fs::exists(folder / "jobs") || fs::is_empty(folder / "jobs"); });
}

Command weft_run_on(const Cluster& cluster, const Command& arguments) {
  return cluster.on_head(Command{kWeft, "run", "--hostfile", cluster.hostfile()} + arguments);
}

void set_head_reachable(const Cluster& cluster, bool reachable) {
  const Outcome outcome =
      run(cluster.on_head({"ip", "route", reachable ? "del" : "add", "blackhole", "10.77.0.0/25"}));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

}  // namespace weft::testing
