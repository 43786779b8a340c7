// SPDX-License-Identifier: MIT
// Valid and nearly valid ioctls from two threads in each of two processes, under signals, resets
// and, where the kernel can inject them, allocation failures. NPU_RANDOM_CALLS sets their number,
// and NPU_RANDOM_SEED chooses others.
#include <gtest/gtest.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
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
  std::atomic<int> accepted_calls = 0;
  std::atomic<int> failed_allocations = 0;
};

constexpr const char* kCountdown = "/proc/thread-self/fail-nth";
std::atomic<int> signals_taken = 0;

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
    // Queues and programs take the longest to make, by far, and so are replaced seldom.
    constexpr std::array kSteps{
        &Caller::replace_queue, &Caller::replace_program, &Caller::replace_buffer,
        &Caller::share_buffer,  &Caller::replace_syncobj, &Caller::use_syncobj,
        &Caller::submit,        &Caller::cancel,          &Caller::wait,
        &Caller::inspect};
    std::discrete_distribution step{1, 1, 3, 3, 4, 5, 14, 6, 8, 5};
    for (size_t count = 0; count < objects_.queues.size(); ++count) {
      replace_queue();
      replace_buffer();
      replace_syncobj();
    }
    while (calls_ < calls) {
      (this->*kSteps[step(random_)])();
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
    if (error == 0) ++objects_.accepted_calls;
    if (failing && countdown_ && error == ENOMEM) ++objects_.failed_allocations;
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

  // Fences travel between syncobjs, through sync_files too, and are waited for.
  void use_syncobj() {
    const uint32_t syncobj = any(objects_.syncobjs);
    attempt(DRM_IOCTL_SYNCOBJ_WAIT,
            drm_syncobj_wait{address_of(&syncobj), now_ns() + 1'000'000, 1});
    attempt(DRM_IOCTL_SYNCOBJ_TRANSFER,
            drm_syncobj_transfer{syncobj, any(objects_.syncobjs), 0, below(3)});
    drm_syncobj_handle file{syncobj, DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE};
    if (attempt(DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD, file)) sync_file_ = UniqueFd(file.fd);
  }

  void inspect() {
    attempt(DRM_IOCTL_NPU_QUERY,
            nearly(drm_npu_query{below(3), below(200), address_of(bytes_.data())}));
    attempt(DRM_IOCTL_NPU_PING, nearly(drm_npu_ping{}));
    auto info = nearly(drm_npu_bo_info{any(objects_.buffers)});
    if (!attempt(DRM_IOCTL_NPU_BO_INFO, info)) return;
    // The other thread may close the buffer at any moment.
    void* const page = mmap(nullptr, kPage, PROT_READ, MAP_SHARED | MAP_POPULATE,
                            objects_.client.fd(), static_cast<off_t>(info.mmap_offset));
    if (page != MAP_FAILED) munmap(page, kPage);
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
    if (sync_file_ && below(4) == 0) job.after_file(sync_file_.get());
    return job.with_flags(below(4)).with_timeout(below(200) == 0 ? 1000 : 5'000'000);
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

  // A queue, and the number of one of its newest jobs or of the next.
  std::pair<uint32_t, uint64_t> recent_job() {
    auto state = nearly(drm_npu_queue_state{any(objects_.queues)});
    attempt(DRM_IOCTL_NPU_QUEUE_STATE, state);
    return {state.queue, state.submitted + 1 - below(4)};
  }

  void cancel() {
    const auto [queue, sequence] = recent_job();
    attempt(DRM_IOCTL_NPU_CANCEL, nearly(drm_npu_cancel{queue, 0, sequence}));
  }

  void wait() {
    const auto [queue, sequence] = recent_job();
    attempt(DRM_IOCTL_NPU_WAIT, nearly(drm_npu_wait{queue, 0, sequence, now_ns() + 1'000'000}));
  }

  Objects& objects_;
  std::mt19937 random_;
  std::array<std::byte, 2 * kPage> bytes_{};
  UniqueFd countdown_{open(kCountdown, O_WRONLY | O_CLOEXEC)};
  UniqueFd sync_file_;
  int calls_ = 0;
};

int run_process(uint32_t seed, int calls) {
  struct sigaction interrupt{};
  interrupt.sa_handler = [](int) { ++signals_taken; };
  sigaction(SIGALRM, &interrupt, nullptr);
  Objects objects;
  const itimerval often{{0, 50'000}, {0, 50'000}};
  setitimer(ITIMER_REAL, &often, nullptr);

  auto other = std::async(std::launch::async, [&] { Caller(objects, seed + 1).run(calls / 2); });
  Caller(objects, seed).run(calls / 2);
  other.get();
  require(objects.accepted_submits > calls / 100, Code::Internal, "only {} submits were valid",
          objects.accepted_submits.load());
  require(objects.failed_allocations > 0 || access(kCountdown, F_OK) != 0, Code::Internal,
          "no allocation failed");
  const itimerval never{};
  setitimer(ITIMER_REAL, &never, nullptr);
  print_to(stderr, "{} calls: {} succeeded, {} lacked memory; {} valid submits, {} signals\n",
           calls, objects.accepted_calls.load(), objects.failed_allocations.load(),
           objects.accepted_submits.load(), signals_taken.load());
  return 0;
}

TEST(RandomCalls, GiveOnlyKnownErrorsAndLeaveNothingBehind) {
  const int calls = setting("NPU_RANDOM_CALLS", 1500);
  const uint32_t seed = 100 * setting("NPU_RANDOM_SEED", 0);
  for (const std::string& path : matching_paths("/sys/kernel/debug/fail*/verbose")) {
    write_text(path, "0");
  }
  for (const std::string& path : matching_paths("/sys/kernel/debug/fail*/ignore-gfp-wait")) {
    write_text(path, "N");
  }

  Child first([&] { return run_process(seed + 10, calls / 2); });
  Child second([&] { return run_process(seed + 20, calls / 2); });
  EXPECT_EQ(first.wait(), 0);
  EXPECT_EQ(second.wait(), 0);

  const std::string state = read_text(debugfs_path("state"));
  EXPECT_TRUE(state.contains("programs: 0\nmemory: 0 ")) << state;
  EXPECT_FALSE(state.contains("ring ")) << state;
  EXPECT_TRUE(Client().works());
}

}  // namespace
}  // namespace npu::test
