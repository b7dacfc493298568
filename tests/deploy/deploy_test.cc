#include <gmock/gmock.h>
#include <yaml-cpp/yaml.h>

#include <list>

#include "support/text.h"
#include "tests/tools/check/runs.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Command = Cluster::Command;

const std::string kDeploy = WEFT_SOURCE_DIR "/deploy/";

std::string path_with(const std::string& folder) {
  return fmt::format("PATH={}:{}:{}", folder, WEFT_BIN_DIR, std::getenv("PATH"));
}
bool is_installed(const std::string& program) {
  return run({"sh", "-c", "command -v " + program}).status == 0;
}

std::string saved_run(const std::string& host, const std::string& test, const std::string& device,
                      double value) {
  const nlohmann::json figure{{"test", test}, {"host", host}, {"device", device}, {"value", value}};
  return fmt::format(R"({{"format": "weft-check", "version": 1, "ends": [], "figures": [{}]}})",
                     figure.dump());
}

class SlurmScripts : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!is_installed("slurmctld")) GTEST_SKIP() << "Slurm is not installed; `./dev test slurm` does that";
    if (run({"unshare", "--net", "--pid", "--fork", "true"}).status != 0)
      GTEST_SKIP() << "slurmd needs root and namespaces";
  }

  // Runs a shell script in the scratch folder, which also comes first on the PATH.
  Outcome in_slurm(const std::string& script, const std::string& configuration = {}) const {
    return run({"env", "--chdir", scratch.path(""), kDeploy + "../scripts/with-slurm", "bash", "-c", script,
                kDeploy + "slurm"},
               {path_with(scratch.path("")), "EXTRA_SLURM_CONF=" + configuration,
                "WEFT_JOBS_DIR=" + scratch.path("jobs")});
  }

  // A run of this node that no machine can match.
  std::string impossible_baseline() const {
    return scratch.write("baseline.json", saved_run("localhost", "shared-memory", "rank 0", 100000));
  }

  const Scratch scratch;
};

TEST_F(SlurmScripts, TheBatchScriptRunsTheProgramOnlyAfterACleanCheck) {
  const std::string submit =
      R"(sbatch --wait -n 2 "$0/job.sbatch" echo 'two  words'; echo "status $?"; cat weft-1.out)";
  const Outcome clean = in_slurm(submit);
  EXPECT_THAT(clean.out, HasSubstr("status 0")) << clean.err;
  EXPECT_THAT(clean.out,
              ::testing::ContainsRegex("No fault found.\n(srun: [^\n]*\n)*two  words\ntwo  words\n"));
  EXPECT_EQ(read_text_file(scratch.path("weft-1.hosts")), "localhost slots=2\n");

  scratch.write_program(
      "weft", fmt::format("#!/bin/sh\nexec {} \"$@\" --baseline {}\n", kWeft, impossible_baseline()));
  const Outcome faulty = in_slurm(submit);
  EXPECT_THAT(faulty.out, HasSubstr("status 1")) << faulty.err;
  EXPECT_THAT(faulty.out, HasSubstr("slow-memory"));
  EXPECT_THAT(faulty.out, Not(HasSubstr("two  words")));
}

// With a stand-in for srun, and a baseline that says nothing of this host.
TEST(Gates, TheBatchScriptsStopAtADoubtAboutTheExpectation) {
  const Scratch scratch;
  scratch.write_program("srun", "#!/bin/sh\nwhile [ \"${1#--}\" != \"$1\" ]; do shift; done\nexec \"$@\"\n");
  scratch.write("other.json", saved_run("elsewhere", "shared-memory", "rank 0", 1));
  for (const Command& script : {Command{"job.sbatch"}, Command{"container.sbatch", "image.sqsh"}}) {
    const auto submit = [&](const std::string& options) {
      Command command{"env", "--chdir", scratch.path(""), "bash", kDeploy + "slurm/" + script.front()};
      command.insert(command.end(), script.begin() + 1, script.end());
      command.insert(command.end(), {"echo", "the program ran"});
      return run(command, {path_with(scratch.path("")), "SLURM_JOB_ID=1",
                           "CHECK_OPTIONS=--no-gpus --no-switches " + options});
    };
    EXPECT_THAT(submit("").out, HasSubstr("the program ran"));
    const Outcome doubted = submit("--baseline other.json");
    EXPECT_EQ(doubted.status, 1);
    EXPECT_THAT(doubted.out, HasSubstr("the saved run has nothing on"));
    EXPECT_THAT(doubted.out, Not(HasSubstr("the program ran")));
  }
}

TEST(Gates, ThePrologFailsANodeThatDoesNotMeetItsBaseline) {
  const Scratch scratch;
  std::filesystem::copy_file(kDeploy + "slurm/prolog.sh", scratch.path("prolog.sh"));
  scratch.write_program("logger", "#!/bin/sh\n");
  // The prolog clears the environment, in which a sanitizer has its options.
  scratch.write_program("weft",
                        fmt::format("#!/bin/sh\nASAN_OPTIONS=detect_leaks=0 exec {} \"$@\"\n", kWeft));
  const auto prolog = [&](const std::string& baseline, const std::string& smi, const std::string& more = "") {
    scratch.write_program("nvidia-smi", "#!/bin/sh\n" + smi + "\n");
    scratch.write("prolog.conf",
                  fmt::format("PATH={}:$PATH reports={} baseline={} {}\n", scratch.path(""), scratch.path(""),
                              scratch.write("baseline.json", baseline), more));
    return run({"bash", scratch.path("prolog.sh")}, {"SLURM_JOB_ID=1"}).status;
  };
  const std::string host = CheckRun(run(check_command())).json["hosts"][0]["name"];
  const std::string with_gpu = saved_run(host, "gpu-memory", "GPU99", 1);
  const std::string busy = "echo 4711";
  EXPECT_EQ(prolog(with_gpu, busy), 0);
  EXPECT_EQ(prolog(saved_run("elsewhere", "gpu-memory", "GPU99", 1), busy), 1);
  EXPECT_EQ(prolog("{", busy), 1);
  const std::string no_disk = "reports=" + scratch.path("prolog.sh/reports");
  EXPECT_EQ(prolog(with_gpu, busy, no_disk), 0);
  EXPECT_EQ(prolog(saved_run("elsewhere", "gpu-memory", "GPU99", 1), busy, no_disk), 1);
  EXPECT_EQ(prolog(saved_run(host, "shared-memory", "rank 0", 1e9), busy, no_disk), 1);
  std::filesystem::create_symlink(scratch.path("unmounted"), scratch.path("link.json"));
  EXPECT_EQ(prolog(with_gpu, busy, "baseline=" + scratch.path("link.json")), 1);
  scratch.write_program("hang", "#!/bin/sh\nexec sleep 60\n");
  EXPECT_EQ(prolog(with_gpu, busy, "weft=hang limit=0.1"), 1);
  EXPECT_EQ(prolog(with_gpu, busy, "weft=/no/weft"), 0);

  if (std::filesystem::exists("/dev/nvidiactl")) GTEST_SKIP() << "this machine has not lost its GPUs";
  EXPECT_EQ(prolog(with_gpu, "echo 'NVIDIA-SMI has failed: it cannot reach the driver'; exit 9"), 1);
  EXPECT_THAT(read_text_file(scratch.path("job-1.txt")),
              ::testing::AnyOf(HasSubstr("lacks GPU99"), HasSubstr("built without CUDA")));
}

// With a stand-in that skips Apptainer's own arguments.
TEST_F(SlurmScripts, TheContainerScriptPutsBothStepsInTheImage) {
  scratch.write_program(
      "apptainer",
      "#!/bin/sh\n[ \"$1 $5\" = 'exec my image.sif' ] || exit 9\nshift 5\nINSIDE=yes exec \"$@\"\n");
  const Outcome outcome =
      in_slurm(R"(sbatch --wait -n 2 "$0/container.sbatch" 'my image.sif' printenv INSIDE; cat weft-1.out)");
  EXPECT_THAT(outcome.out, HasSubstr("No fault found.\nyes\nyes\n")) << outcome.err;
}

TEST_F(SlurmScripts, ThePrologDrainsANodeOnlyForAFault) {
  std::filesystem::copy_file(kDeploy + "slurm/prolog.sh", scratch.path("prolog.sh"));
  const auto state_after_a_job = [&](const std::string& weft, const std::string& baseline) {
    scratch.write("prolog.conf",
                  fmt::format("weft={} reports={} baseline={}\n", weft, scratch.path("reports"), baseline));
    return in_slurm("srun echo ran; sinfo --noheader --format='reason: %E'",
                    "Prolog=" + scratch.path("prolog.sh"))
        .out;
  };
  EXPECT_EQ(state_after_a_job(kWeft, "/none"), "ran\nreason: none\n");
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path("reports")));
  EXPECT_EQ(state_after_a_job("/no/weft", "/none"), "ran\nreason: none\n");
  EXPECT_EQ(state_after_a_job(kWeft, impossible_baseline()), "reason: Prolog error\n");
  EXPECT_THAT(read_text_file(scratch.path("reports/job-1.txt")), HasSubstr("slow-memory"));
}

std::string text_of(const YAML::Node& node) { return node.as<std::string>(); }

// Does what Kubernetes would: a process for each index, with the manifest's command and environment.
TEST(Kubernetes, TheIndexedJobsPodsFindEachOther) {
  const std::vector<YAML::Node> documents = YAML::LoadAllFromFile(kDeploy + "kubernetes/indexed-job.yaml");
  const YAML::Node& service = documents.at(0);
  const YAML::Node& job = documents.at(1);
  const YAML::Node pod = job["spec"]["template"]["spec"];
  const int pods = job["spec"]["completions"].as<int>();
  EXPECT_EQ(job["spec"]["parallelism"].as<int>(), pods);
  EXPECT_EQ(text_of(service["metadata"]["name"]), text_of(pod["subdomain"]));
  EXPECT_EQ(text_of(service["spec"]["selector"]["job-name"]), text_of(job["metadata"]["name"]));

  EXPECT_THAT(pod["containers"][0]["command"].as<Command>(), ::testing::Contains("--gate"));

  const Cluster cluster({.hosts = pods, .rate = "200mbit"});
  SKIP_WITHOUT(cluster);
  cluster.configure(0, fmt::format("echo 10.77.0.1 {}-0.{} >>/etc/hosts", text_of(job["metadata"]["name"]),
                                   text_of(pod["subdomain"])));
  const Scratch scratch;
  std::list<Process> processes;
  for (int index = pods - 1; index >= 0; --index) {
    Command command{"env", "-i", path_with(scratch.path("")), "HOME=" + scratch.path(""),
                    fmt::format("JOB_COMPLETION_INDEX={}", index)};
    if (const char* options = std::getenv("ASAN_OPTIONS"))
      command.push_back(fmt::format("ASAN_OPTIONS={}", options));
    for (const YAML::Node& variable : pod["containers"][0]["env"]) {
      const std::string value = variable["value"]                       ? text_of(variable["value"])
                                : variable["valueFrom"]["secretKeyRef"] ? "0123456789abcdef"
                                                                        : fmt::format("node-{}", index);
      command.push_back(text_of(variable["name"]) + "=" + value);
    }
    for (const YAML::Node& word : pod["containers"][0]["command"]) command.push_back(text_of(word));
    command.insert(command.end(), {"--no-gpus", "--no-switches", "--format", "json"});
    processes.emplace_front(cluster.on(index, command));
  }
  for (Process& process : processes) {
    const CheckRun check(process.wait());
    ASSERT_EQ(check.status, 0) << check.err << check.out;
    if (&process == &processes.front()) {
      EXPECT_EQ(check.json["hosts"][pods - 1]["name"], fmt::format("node-{}", pods - 1));
    }
  }
}

// The operator gives mpirun a hostfile with the workers and their slots.
TEST(Kubernetes, TheMpiJobsLauncherStartsARankForEachSlot) {
  const YAML::Node job = YAML::LoadFile(kDeploy + "kubernetes/mpijob.yaml")["spec"];
  const YAML::Node launcher = job["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["containers"][0];
  const YAML::Node worker = job["mpiReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0];
  EXPECT_EQ(job["slotsPerWorker"].as<int>(), worker["resources"]["limits"]["nvidia.com/gpu"].as<int>());
  EXPECT_EQ(text_of(launcher["command"][0]), "mpirun");
  EXPECT_THAT(launcher["args"].as<Command>(), ::testing::Contains("--gate"));

  const Cluster cluster({.slots = 2, .rate = "200mbit"});
  SKIP_WITHOUT(cluster);
  auto arguments = launcher["args"].as<Command>();
  arguments.insert(arguments.end(), {"--no-gpus", "--no-switches", "--format", "json"});
  const CheckRun check(run(cluster.mpirun(arguments), {path_with(WEFT_BIN_DIR)}));
  ASSERT_EQ(check.status, 0) << check.err << check.out;
  EXPECT_EQ(check.json["hosts"][1]["ranks"], (nlohmann::json{2, 3}));
}

// An MPIJob's schema comes with its operator, so only its pods are held to Kubernetes' own.
TEST(Kubernetes, TheManifestsFitTheSchemas) {
  if (!is_installed("kubernetes-validate"))
    GTEST_SKIP() << "there is no kubernetes-validate; `./dev test check` installs it";
  const Scratch scratch;
  Command command{"kubernetes-validate", "--strict", kDeploy + "kubernetes/indexed-job.yaml"};
  const YAML::Node job = YAML::LoadFile(kDeploy + "kubernetes/mpijob.yaml");
  for (const std::string role : {"Launcher", "Worker"}) {
    YAML::Node pod = YAML::Load("{apiVersion: v1, kind: Pod, metadata: {name: pod}}");
    pod["spec"] = job["spec"]["mpiReplicaSpecs"][role]["template"]["spec"];
    command.push_back(scratch.write(role + ".yaml", YAML::Dump(pod)));
  }
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  command.back() =
      scratch.write("typo.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: pod}, spec: {container: []}}");
  EXPECT_NE(run(command).status, 0);
}

}  // namespace
}  // namespace weft::testing
