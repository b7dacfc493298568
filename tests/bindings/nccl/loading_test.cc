// The ways in which a program that does not link NCCL comes to the front end. loader.cc explains the steps.
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "tests/harness/process.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using Words = std::vector<std::string>;

const std::string kFrontEnd = fs::canonical(FRONT_END);
const std::string kNccl = fs::canonical(STAND_IN);
const std::string kNcclFolder = fs::path(kNccl).parent_path();
const std::string kByPath = fs::path(kFrontEnd).replace_filename("libweft-nccl-dlopen.so");
const std::string kNamesakeFolder = fs::path(kFrontEnd).replace_filename("weft-nccl");
const std::string kNamesake = kNamesakeFolder + "/libnccl.so.2";

struct Setting {
  std::string preload;
  std::string path = kNcclFolder;
};
const Setting kPreloaded{kFrontEnd};
const Setting kOnPath{"", kNamesakeFolder + ":" + kNcclFolder};

Outcome load(const Setting& setting, Words steps) {
  steps.insert(steps.begin(), WEFT_BIN_DIR "/nccl_loader");
  return run(steps,
             {"LD_PRELOAD=" + setting.preload, "LD_LIBRARY_PATH=" + setting.path, "WEFT_PRELOAD_REPORT=1"});
}

// The front end holds its call until the group ends, so NCCL gets the two in the other order.
void expect_front_end(const Setting& setting, Words steps, const std::string& before = "") {
  SCOPED_TRACE(::testing::PrintToString(steps) + " with the preload " + setting.preload);
  steps.insert(steps.end(), {"call", "find=ncclFutureSignal"});
  const Outcome outcome = load(setting, steps);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, before + "nccl signal all_reduce\n" + kNccl + "\n");
  EXPECT_THAT(outcome.err, HasSubstr("took 0 and passed on 1 NCCL calls"));
}

void expect_nccl_alone(const Setting& setting, Words steps) {
  steps.emplace_back("call");
  const Outcome outcome = load(setting, steps);
  EXPECT_EQ(outcome.out, "nccl all_reduce signal\n");
  EXPECT_EQ(outcome.err, "");
}

void expect_error(const Setting& setting, const Words& steps, const std::string& message) {
  const Outcome outcome = load(setting, steps);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr(message));
}

// With each of RTLD_LOCAL and RTLD_GLOBAL.
class NcclLoading : public ::testing::TestWithParam<std::string> {
 protected:
  static std::string open(const std::string& name) { return GetParam() + "=" + name; }
};
INSTANTIATE_TEST_SUITE_P(, NcclLoading, ::testing::Values("local", "global"),
                         [](const auto& mode) { return mode.param; });

TEST_P(NcclLoading, ThePreloadServesAHandleOfTheRealNccl) {
  expect_nccl_alone({}, {open("libnccl.so.2")});
  expect_front_end(kPreloaded, {open("libnccl.so.2")});
  // As JAX does.
  expect_front_end({kFrontEnd, ""}, {open(kNccl), "local=libnccl.so.2"});
}

TEST_P(NcclLoading, ByPath) {
  for (const std::string& preload : {std::string(), kFrontEnd}) {
    expect_front_end({preload}, {open(kByPath)});
    expect_front_end({preload, kOnPath.path}, {open(kByPath)});
    // As vLLM does, after PyTorch has loaded an NCCL that is not on the library path.
    for (const char* const earlier : {"local=", "global="})
      expect_front_end({preload, ""}, {earlier + kNccl, open(kByPath)});
  }
  expect_front_end(kPreloaded, {open(kFrontEnd)});
}

TEST_P(NcclLoading, OnTheLibraryPath) {
  for (const std::string& preload : {std::string(), kFrontEnd}) {
    expect_front_end({preload, kOnPath.path}, {open("libnccl.so.2")});
    expect_front_end({preload}, {open(kNccl), open(kNamesake)});
  }
  // The loader does not search for a name that it has loaded, so only the preload helps then.
  expect_nccl_alone(kOnPath, {open(kNccl), open("libnccl.so.2")});
  expect_front_end({kFrontEnd, kOnPath.path}, {open(kNccl), open("libnccl.so.2")});
}

TEST_P(NcclLoading, ASecondCopyOfNcclKeepsItsCalls) {
  const fs::path folder = fs::path(::testing::TempDir()) / ("weft-nccl-" + std::to_string(::getpid()));
  fs::create_directory(folder);
  fs::copy_file(kNccl, folder / "libnccl.so");
  expect_nccl_alone(kPreloaded, {open(kNccl), open(folder / "libnccl.so")});
  expect_nccl_alone({kFrontEnd, folder}, {open(kNccl), open(kNamesake)});
  fs::remove_all(folder);
}

TEST_P(NcclLoading, TheRuntimeRefusesTheFrontEndIfNcclHasNoSecondNames) {
  EXPECT_EQ(load({}, {open("libnccl.so.2"), "runtime"}).status, 0);
  for (const Setting& setting : {kPreloaded, kOnPath})
    expect_error(setting, {open("libnccl.so.2"), "runtime"}, "another library has replaced nccl");
}

TEST(NcclLookUp, TheGlobalScopeHasTheFrontEndFirst) {
  expect_front_end(kOnPath, {"global=libnccl.so.2", "default"});
  expect_front_end({}, {"global=" + kByPath, "default"});
}

// It fails if the front end's dlsym does not end in a tail call.
TEST(NcclLookUp, NextStillMeansAfterTheCaller) {
  EXPECT_EQ(load(kPreloaded, {"next", "find=ncclAllReduce"}).out, kFrontEnd + "\n");
  EXPECT_EQ(load({INSTRUMENTED}, {"next", "find=dlsym"}).out, fs::canonical(INSTRUMENTED).string() + "\n");
}

TEST(NcclLookUp, ThePreloadAddsNoFunctionToALibrary) {
  expect_error(kPreloaded, {"local=libnccl.so.2", "find=ncclGather"}, "undefined symbol: ncclGather");
  expect_error(kPreloaded, {"local=libnccl.so.2", "find=ncclNone"}, "undefined symbol: ncclNone");
  expect_error(kPreloaded, {"local=libm.so.6", "find=ncclAllReduce"}, "undefined symbol: ncclAllReduce");
}

TEST(NcclLookUp, AProfilerOnEitherSideSeesEachCallOnce) {
  for (const std::string& preload : {kFrontEnd + ":" PROFILER, PROFILER ":" + kFrontEnd})
    expect_front_end({preload}, {"global=libnccl.so.2", "default"}, "profiled\n");
}

}  // namespace
}  // namespace weft::testing
