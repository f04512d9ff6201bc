// What is read from /sys and /proc, on made-up machines.
#include "base/os/sysfs.hpp"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "base/os/machine.hpp"

namespace redpoll::test {
namespace {

class MadeUpSysfs : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& content) const {
    const std::filesystem::path path = root_ + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << content << "\n";
  }

  void set_siblings(const std::vector<std::string>& lists) const {
    for (size_t i = 0; i < lists.size(); ++i)
      write(text("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", i), lists[i]);
  }

  void set_cache(int processor, const std::string& size, const std::string& sharers) const {
    write(text("/sys/devices/system/cpu/cpu{}/cache/index2/size", processor), size);
    write(text("/sys/devices/system/cpu/cpu{}/cache/index2/shared_cpu_list", processor), sharers);
  }

  int64_t l2_kibibytes(const std::vector<int>& processors) const { return sysfs().l2_cache_bytes(processors) >> 10; }
  Sysfs sysfs() const { return Sysfs(root_); }
  int cores(const std::vector<int>& processors) const { return sysfs().count_cores(processors); }

 private:
  std::string root_ = testing::TempDir() + "sysfs_XXXXXX";
};

TEST_F(MadeUpSysfs, CountsTheThreadsOfACoreOnce) {
  set_siblings({"0,3", "1,4", "2,5", "0,3", "1,4", "2,5"});
  EXPECT_EQ(cores({0, 1, 2, 3, 4, 5}), 3);
  EXPECT_EQ(cores({0, 3}), 1);
  EXPECT_EQ(cores({3, 4}), 2);
}

TEST_F(MadeUpSysfs, CountsCoresOfTwoKinds) {
  set_siblings({"0-1", "0-1", "2-3", "2-3", "4", "5", "6", "7"});
  EXPECT_EQ(cores({0, 1, 2, 3, 4, 5, 6, 7}), 6);
  EXPECT_EQ(cores({1, 2, 3, 7}), 3);
}

TEST_F(MadeUpSysfs, DoesWithoutFiles) {
  set_siblings({""});
  EXPECT_EQ(cores({0, 1, 2, 9}), 4);
  EXPECT_EQ(sysfs().cpu_quota(), kInt64Max);
  EXPECT_EQ(sysfs().memory_limit(), kInt64Max);
  EXPECT_EQ(l2_kibibytes({0}), 0);
}

TEST_F(MadeUpSysfs, TakesTheTightestCgroupOfVersion2) {
  write("/proc/self/cgroup", "1:name=systemd:/other\n0::/pod/app");
  write("/sys/fs/cgroup/cpu.max", "800000 100000");
  write("/sys/fs/cgroup/pod/cpu.max", "250000 100000");
  write("/sys/fs/cgroup/pod/app/cpu.max", "max 100000");
  write("/sys/fs/cgroup/other/cpu.max", "100000 100000");
  write("/sys/fs/cgroup/pod/memory.max", "max");
  write("/sys/fs/cgroup/pod/app/memory.max", "1073741824");
  EXPECT_EQ(sysfs().cpu_quota(), 3);
  EXPECT_EQ(sysfs().memory_limit(), 1 << 30);
}

TEST_F(MadeUpSysfs, ReadsACgroupOfVersion1) {
  write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(sysfs().cpu_quota(), kInt64Max);
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000");
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "4096");
  EXPECT_EQ(sysfs().cpu_quota(), 1);
  EXPECT_EQ(sysfs().memory_limit(), 4096);
}

TEST_F(MadeUpSysfs, TakesTheTightestCgroupOfVersion1) {
  write("/proc/self/cgroup", "5:cpuset:/other\n4:memory:/job/a:b\n3:cpu,cpuacct:/job/step\n0::/");
  write("/proc/self/mountinfo",
        "30 22 0:26 / /groups/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
        "31 22 0:27 / /groups/cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 22 0:28 / /groups/memory rw - cgroup cgroup rw,memory");
  for (const auto& [folder, quota] :
       {std::pair("", "-1"), {"/job", "150000"}, {"/job/step", "-1"}, {"/other", "1000"}}) {
    write(text("/groups/cpu,cpuacct{}/cpu.cfs_quota_us", folder), quota);
    write(text("/groups/cpu,cpuacct{}/cpu.cfs_period_us", folder), "100000");
  }
  write("/groups/memory/memory.limit_in_bytes", "9223372036854771712");
  write("/groups/memory/job/memory.limit_in_bytes", "8192");
  write("/groups/memory/job/a:b/memory.limit_in_bytes", "4096");
  EXPECT_EQ(sysfs().cpu_quota(), 2);
  EXPECT_EQ(sysfs().memory_limit(), 4096);
}

TEST_F(MadeUpSysfs, FindsCgroupsWithinAContainerThatIsToldItsWholePath) {
  write("/proc/self/cgroup", "4:memory:/docker/1f/inner\n0::/docker/1f/inner");
  write("/proc/self/mountinfo",
        "32 22 0:28 /docker/1f /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
        "33 22 0:29 /docker/1f /sys/fs/cgroup/unified ro - cgroup2 cgroup2 rw");
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "8192");
  write("/sys/fs/cgroup/memory/inner/memory.limit_in_bytes", "4096");
  write("/sys/fs/cgroup/unified/inner/cpu.max", "300000 100000");
  EXPECT_EQ(sysfs().cpu_quota(), 3);
  EXPECT_EQ(sysfs().memory_limit(), 4096);
}

// One large core with two threads, and a cluster of four small ones.
TEST_F(MadeUpSysfs, TakesTheLeastShareOfCachesThatDiffer) {
  set_siblings({"0-1", "0-1", "2", "3", "4", "5"});
  for (const int processor : {0, 1}) set_cache(processor, "1280K", "0-1");
  for (const int processor : {2, 3, 4, 5}) set_cache(processor, "2048K", "2-4,5");
  EXPECT_EQ(l2_kibibytes({0, 1}), 1280);
  EXPECT_EQ(l2_kibibytes({3}), 512);
  EXPECT_EQ(l2_kibibytes({0, 1, 2, 3, 4, 5}), 512);
}

TEST(Machine, HasNoMorePhysicalCoresThanLogicalOnes) {
  EXPECT_GE(physical_cores(), 1);
  EXPECT_LE(physical_cores(), logical_cores());
}

}  // namespace
}  // namespace redpoll::test
