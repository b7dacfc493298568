// Which contact files are believed.
#include <unistd.h>

#include "launcher/job_directory.h"
#include "support/error.h"
#include "tests/launcher/helpers.h"

namespace weft::testing {
namespace {

using std::filesystem::perms;

class ContactFile : public JobTest {
 protected:
  void SetUp() override {
    JobTest::SetUp();
    job = folder / "jobs/job";
    file = job / "weft-contact.json";
    std::filesystem::create_directories(job);
    std::ofstream(file) << R"({"format":"weft-contact","version":1,"host":"h","addresses":"127.0.0.1:1"})";
    permissions(job, perms::owner_all);
    permissions(file, perms::owner_read | perms::owner_write);
    ASSERT_TRUE(launcher::read_contact(job));
  }

  void expect_refusal(const std::string& words) const {
    EXPECT_THAT([&] { launcher::read_contact(job); }, ::testing::ThrowsMessage<Failure>(HasSubstr(words)));
    const Outcome outcome = run({kWeft, "status", job});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(words));
  }

  std::filesystem::path job;
  std::filesystem::path file;
};

TEST_F(ContactFile, OfAnotherUserIsRefused) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can give a file away";
  for (const std::filesystem::path& path : {file, job, job.parent_path()}) {
    if (::chown(path.c_str(), 1234, 0) != 0) GTEST_SKIP() << "this user namespace has no other users";
    expect_refusal(path == job.parent_path() ? "belongs to another user" : "is not trusted");
    ASSERT_EQ(::chown(path.c_str(), 0, 0), 0);
  }
}

TEST_F(ContactFile, ThatOthersCouldHaveWrittenIsRefused) {
  for (const std::filesystem::path& path : {file, job, job.parent_path(), folder}) {
    permissions(path, perms::others_write, std::filesystem::perm_options::add);
    expect_refusal(path == file || path == job ? "is not trusted" : "anybody can replace");
    permissions(path, perms::others_write, std::filesystem::perm_options::remove);
  }
  permissions(job.parent_path(), perms::all | perms::sticky_bit);
  EXPECT_TRUE(launcher::read_contact(job));
}

TEST_F(ContactFile, ThatIsALinkIsRefused) {
  std::filesystem::rename(file, folder / "elsewhere");
  std::filesystem::create_symlink(folder / "elsewhere", file);
  expect_refusal("is not trusted");
}

}  // namespace
}  // namespace weft::testing
