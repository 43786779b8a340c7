// SPDX-License-Identifier: MIT
// libnpu on the drivers of other releases. This program stands in for two of libdrm's functions,
// and changes what the real driver answers.
#include <dlfcn.h>
#include <drm/npu_accel.h>
#include <xf86drm.h>

#include <bit>

#include "tests/userspace/runtime/support/checks.h"

namespace {

struct Release {
  int major = 1;
  int minor = 0;
  uint64_t capabilities = 0;
  // What its answers have at their end, beyond the fields that we know.
  uint32_t added_bytes = 0;
};

Release release;

template <class Function>
Function* from_libdrm(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

[[gnu::visibility("default")]] drmVersionPtr drmGetVersion(int fd) {
  drmVersion* version = from_libdrm<decltype(drmGetVersion)>("drmGetVersion")(fd);
  version->version_major = release.major;
  version->version_minor = release.minor;
  return version;
}

[[gnu::visibility("default")]] int drmIoctl(int fd, unsigned long request, void* arg) {
  const int result = from_libdrm<decltype(drmIoctl)>("drmIoctl")(fd, request, arg);
  if (result != 0 || request != DRM_IOCTL_NPU_QUERY) return result;
  auto& query = *static_cast<drm_npu_query*>(arg);
  query.size += release.added_bytes;
  if (query.type == DRM_NPU_QUERY_DEVICE) {
    std::bit_cast<drm_npu_device_info*>(query.pointer)->capabilities = release.capabilities;
  }
  return 0;
}

namespace npu::test {
namespace {

void expect_to_work(const char* version, bool preempts) {
  const Device device = Device::open();
  EXPECT_STREQ(device.info().driver_version, version);
  EXPECT_EQ((device.info().capabilities & NPU_CAPABILITY_PREEMPTION) != 0, preempts);
  const Int8s input = pattern(64);
  Int8s output(64);
  ModelSession(Model::load_memory(scramble_file({64})), device).run({input}, {output});
  EXPECT_EQ(output, scrambled(input));
}

TEST(DriverVersions, ANewerOneWithUnknownCapabilitiesWorks) {
  release = {.minor = 7, .capabilities = UINT64_MAX, .added_bytes = 64};
  expect_to_work("1.7.0", true);
}

TEST(DriverVersions, OneWithoutAnyCapabilityWorks) {
  release = {};
  expect_to_work("1.0.0", false);
}

TEST(DriverVersions, AnotherMajorIsRefusedWithBothVersions) {
  release = {.major = 2};
  EXPECT_TRUE(gives([] { Device::open(); }, NPU_VERSION, {"2.0.0", "1.x", npu_version()}));
}

}  // namespace
}  // namespace npu::test
