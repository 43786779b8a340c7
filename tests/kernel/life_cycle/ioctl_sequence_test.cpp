// SPDX-License-Identifier: MIT
// Valid and nearly valid ioctls from two threads in each of two processes, under signals, resets
// and, where the kernel can inject them, allocation failures. NPU_RANDOM_CALLS sets their number.
#include <gtest/gtest.h>
#include <sys/ioctl.h>
#include <sys/time.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <future>
#include <random>

#include "tests/kernel/support/client.h"
#include "tests/kernel/support/system.h"

namespace npu::test {
namespace {

// The threads of a process use, replace and destroy each other's objects.
using Ids = std::array<std::atomic<uint32_t>, 3>;

struct Objects {
  Client client;
  Ids buffers{};
  Ids queues{};
  Ids programs{};
  Ids syncobjs{};
  std::atomic<int> accepted_submits = 0;
};

void mask_alarm(int how) {
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  pthread_sigmask(how, &alarm, nullptr);
}

class Caller {
 public:
  Caller(Objects& objects, uint32_t seed) : objects_(objects), random_(seed) {}

  void run(int calls) {
    while (calls_ < calls) {
      constexpr std::array kSteps{
          &Caller::replace_buffer,  &Caller::replace_queue, &Caller::replace_program,
          &Caller::replace_syncobj, &Caller::share_buffer,  &Caller::submit,
          &Caller::submit,          &Caller::submit,        &Caller::submit,
          &Caller::cancel,          &Caller::wait,          &Caller::wait};
      (this->*kSteps[below(kSteps.size())])();
      if (below(300) == 0) inject("reset");
    }
  }

 private:
  uint32_t below(uint32_t limit) { return random_() % limit; }
  std::atomic<uint32_t>& any(Ids& ids) { return ids[below(ids.size())]; }

  template <class Value>
  Value nearly(Value value) {
    constexpr std::array<uint32_t, 6> kEdges{0, 1, 2, 257, 4097, UINT32_MAX};
    if (below(12) == 0) {
      std::memcpy(reinterpret_cast<char*>(&value) + (4 * below(sizeof value / 4)),
                  &kEdges[below(kEdges.size())], 4);
    }
    return value;
  }

  void fail_allocation(uint32_t number) const {
    if (!countdown_) return;
    // The countdown also strikes copies to user memory, and a failed signal frame is fatal.
    if (number != 0) mask_alarm(SIG_BLOCK);
    const std::string text = std::to_string(number);
    while (pwrite(countdown_.get(), text.data(), text.size(), 0) < 0) continue;
    if (number == 0) mask_alarm(SIG_UNBLOCK);
  }

  template <class Argument>
  bool attempt(unsigned long request, Argument&& argument) {
    constexpr std::array kExpected{0,      EINVAL, ENOENT, EFAULT, ENOMEM, ENOSPC,   E2BIG,
                                   EACCES, EBUSY,  ETIME,  EINTR,  ESTALE, ECANCELED};
    const bool failing = below(8) == 0;
    if (failing) fail_allocation(1 + below(12));
    const int error = ioctl(objects_.client.fd(), request, &argument) == 0 ? 0 : errno;
    if (failing) fail_allocation(0);
    ++calls_;
    require(std::ranges::count(kExpected, error) == 1, Code::Internal, "ioctl {:#x}: {}", request,
            std::strerror(error));
    return error == 0;
  }

  void keep_buffer(uint32_t handle) {
    attempt(DRM_IOCTL_GEM_CLOSE, drm_gem_close{any(objects_.buffers).exchange(handle)});
  }

  void replace_buffer() {
    drm_npu_bo_create create{.size = 1 + below(3 * kPage), .flags = below(8) == 0 ? 1U : 0U};
    if (attempt(DRM_IOCTL_NPU_BO_CREATE, create)) keep_buffer(create.handle);
  }

  void share_buffer() {
    drm_prime_handle prime{any(objects_.buffers), DRM_RDWR};
    if (!attempt(DRM_IOCTL_PRIME_HANDLE_TO_FD, prime)) return;
    const UniqueFd shared(prime.fd);
    attempt(DRM_IOCTL_GEM_CLOSE, drm_gem_close{prime.handle});
    attempt(DRM_IOCTL_PRIME_FD_TO_HANDLE, prime);
  }

  void replace_queue() {
    auto create = nearly(drm_npu_queue_create{.priority = below(3)});
    if (!attempt(DRM_IOCTL_NPU_QUEUE_CREATE, create)) return;
    attempt(DRM_IOCTL_NPU_QUEUE_DESTROY,
            drm_npu_queue_destroy{any(objects_.queues).exchange(create.queue)});
  }

  void replace_program() {
    auto load = nearly(
        drm_npu_program_load{address_of(bytes_.data()), 1 + below(64), 0, any(objects_.queues)});
    if (!attempt(DRM_IOCTL_NPU_PROGRAM_LOAD, load)) return;
    attempt(DRM_IOCTL_NPU_PROGRAM_UNLOAD,
            drm_npu_program_unload{any(objects_.programs).exchange(load.program)});
  }

  void replace_syncobj() {
    drm_syncobj_create create{.flags = DRM_SYNCOBJ_CREATE_SIGNALED};
    if (!attempt(DRM_IOCTL_SYNCOBJ_CREATE, create)) return;
    attempt(DRM_IOCTL_SYNCOBJ_DESTROY,
            drm_syncobj_destroy{any(objects_.syncobjs).exchange(create.handle)});
  }

  Job make_job() {
    const auto range = [&](uint32_t flags, uint64_t offset) {
      return nearly(drm_npu_range{any(objects_.buffers), flags, offset, 100});
    };
    Job job = below(2) == 0
                  ? Job::nop(below(3000))
                  : Job::copy(range(DRM_NPU_RANGE_READ, 0), range(DRM_NPU_RANGE_WRITE, 200));
    if (below(4) == 0) {
      job.fields = {.type = DRM_NPU_JOB_RUN, .program = any(objects_.programs)};
      job.arguments.resize(below(2 * kPage));
    }
    for (uint32_t count = below(3); count > 0; --count) {
      const uint32_t flags = below(2);
      const uint64_t point = below(4) == 0 ? below(flags == 0 ? 2 : 1000) : 0;
      job.syncs.push_back(nearly(drm_npu_sync{any(objects_.syncobjs), flags, point}));
    }
    return job.with_flags(below(4)).with_timeout(below(50) == 0 ? 1000 : 5'000'000);
  }

  void submit() {
    std::vector<Job> jobs(1 + below(2));
    std::vector<drm_npu_job> described;
    for (Job& job : jobs) {
      job = make_job();
      described.push_back(nearly(job.describe()));
    }
    if (attempt(DRM_IOCTL_NPU_SUBMIT,
                nearly(drm_npu_submit{any(objects_.queues), 0, array_of(described)}))) {
      ++objects_.accepted_submits;
    }
  }

  void cancel() {
    attempt(DRM_IOCTL_NPU_CANCEL, nearly(drm_npu_cancel{any(objects_.queues), 0, 1 + below(3)}));
  }

  void wait() {
    attempt(DRM_IOCTL_NPU_WAIT,
            nearly(drm_npu_wait{any(objects_.queues), 0, 1 + below(3), now_ns() + 1'000'000}));
  }

  Objects& objects_;
  std::mt19937 random_;
  std::array<std::byte, 2 * kPage> bytes_{};
  UniqueFd countdown_{open("/proc/thread-self/fail-nth", O_WRONLY | O_CLOEXEC)};
  int calls_ = 0;
};

int run_process(uint32_t seed, int calls) {
  struct sigaction interrupt{};
  interrupt.sa_handler = [](int) {};
  sigaction(SIGALRM, &interrupt, nullptr);
  Objects objects;
  const itimerval often{{0, 20'000}, {0, 20'000}};
  setitimer(ITIMER_REAL, &often, nullptr);

  auto other = std::async(std::launch::async, [&] { Caller(objects, seed + 1).run(calls / 2); });
  Caller(objects, seed).run(calls / 2);
  other.get();
  require(objects.accepted_submits > calls / 100, Code::Internal, "only {} submits were valid",
          objects.accepted_submits.load());
  return 0;
}

TEST(RandomCalls, GiveOnlyKnownErrorsAndLeaveNothingBehind) {
  const char* const setting = getenv("NPU_RANDOM_CALLS");
  const int calls = setting == nullptr ? 1500 : std::stoi(setting);
  for (const std::string& path : matching_paths("/sys/kernel/debug/fail*/verbose")) {
    write_text(path, "0");
  }
  for (const std::string& path : matching_paths("/sys/kernel/debug/fail*/ignore-gfp-wait")) {
    write_text(path, "N");
  }

  Child first([&] { return run_process(10, calls / 2); });
  Child second([&] { return run_process(20, calls / 2); });
  EXPECT_EQ(first.wait(), 0);
  EXPECT_EQ(second.wait(), 0);

  const std::string state = read_text(debugfs_path("state"));
  EXPECT_TRUE(state.contains("programs: 0\nmemory: 0 ")) << state;
  EXPECT_FALSE(state.contains("ring ")) << state;
  EXPECT_TRUE(Client().works());
}

}  // namespace
}  // namespace npu::test
