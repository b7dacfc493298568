#include "control/settings.h"

#include <gmock/gmock.h>

#include <cstring>

#include "support/error.h"

namespace weft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

Settings parse(std::vector<const char*> entries) {
  entries.push_back(nullptr);
  return parse_settings(entries.data());
}

TEST(Settings, ReadsValuesAsPeopleTypeThem) {
  const Settings settings = parse({"PATH=/bin", "WEFT_TIMEOUT= 2.5\r", "WEFT_REPRODUCIBLE=True",
                                   "WEFT_HOST_ID=a=b", "WEFT_ON_FAILURE=Raise", "WEFT_MAX_BLOCKS="});
  EXPECT_EQ(settings.timeout, Seconds(2.5));
  EXPECT_TRUE(settings.reproducible);
  EXPECT_FALSE(settings.hold_streams);
  EXPECT_EQ(settings.host_id, "a=b");
  EXPECT_EQ(settings.max_blocks, 0);
  EXPECT_THAT(settings.warnings, IsEmpty());
}

TEST(Settings, EitherVariableTurnsPeerAccessOffInAnyOrder) {
  EXPECT_TRUE(parse({"NCCL_P2P_DISABLE=0"}).p2p);
  EXPECT_FALSE(parse({"WEFT_P2P=0", "NCCL_P2P_DISABLE=0"}).p2p);
  EXPECT_FALSE(parse({"WEFT_P2P=1", "NCCL_P2P_DISABLE=1"}).p2p);
  EXPECT_FALSE(parse({"NCCL_P2P_DISABLE=1", "WEFT_P2P=1"}).p2p);
}

TEST(Settings, KnowsTheBackendsOfPyTorchThatCanBeReplaced) {
  for (const std::string list : {"gloo", "nccl", "gloo,nccl", "NCCL, Gloo"})
    EXPECT_EQ(parse({("WEFT_TORCH_REPLACE=" + list).c_str()}).torch_replace, list);
}

TEST(Settings, AnEndlessTimeoutStillFitsTheClock) {
  for (const char* entry : {"WEFT_TIMEOUT=inf", "WEFT_TIMEOUT=9999999999"})
    EXPECT_EQ(parse({entry}).timeout, Seconds(1e9)) << entry;
}

TEST(Settings, SuggestsOnlyANearName) {
  const Settings settings = parse({"WEFT_TIMOUT=5", "WEFT_DEBUG=INFO", "WEFT_HOME=/opt", "WEFT_LOGS=info"});
  EXPECT_EQ(settings.timeout, Seconds(600));
  EXPECT_THAT(settings.warnings, ElementsAre("WEFT_TIMOUT is not a setting; did you mean WEFT_TIMEOUT?",
                                             "WEFT_DEBUG is not a setting; `weft info` lists them",
                                             "WEFT_HOME is not a setting; `weft info` lists them",
                                             "WEFT_LOGS is not a setting; did you mean WEFT_LOG?"));
}

TEST(Settings, RefusesBadValues) {
  for (const char* entry :
       {"WEFT_TIMEOUT=10m", "WEFT_TIMEOUT=0", "WEFT_TIMEOUT=nan", "WEFT_REPRODUCIBLE=2",
        "WEFT_ON_FAILURE=ignore", "WEFT_LOG=loud", "WEFT_MAX_BLOCKS=-1", "WEFT_MAX_BLOCKS=99999999999",
        "WEFT_TORCH_REPLACE=1", "WEFT_TORCH_REPLACE=gloo,mpi", "WEFT_TORCH_REPLACE=,"}) {
    const std::string name(entry, std::strchr(entry, '='));
    EXPECT_THAT([&] { parse({entry}); }, ThrowsMessage<Failure>(HasSubstr(name))) << entry;
  }
}

}  // namespace
}  // namespace weft
