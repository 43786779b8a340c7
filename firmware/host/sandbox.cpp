// SPDX-License-Identifier: MIT
#include "firmware/host/sandbox.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <memory>

#include "base/error.h"

namespace npu {
namespace {

constexpr uid_t kNobody = 65534;

// A sanitizer's shadow memory would pass any limit.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kLimitsMemory = false;
#else
constexpr bool kLimitsMemory = true;
#endif

void drop_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  if (::syscall(SYS_capset, &header, none.data()) != 0) fail_errno("cannot drop capabilities");
}

void lower_limit(int resource, rlim_t most) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, most);
  if (::setrlimit(resource, &limit) != 0) fail_errno("cannot set a resource limit");
}

void close_all_but(std::array<int, 3> kept) {
  std::ranges::sort(kept);
  const auto close_between = [](unsigned first, unsigned end) {
    if (first < end && ::close_range(first, end - 1, 0) != 0) {
      fail_errno("cannot close descriptors");
    }
  };
  unsigned first = 0;
  for (const int descriptor : kept) {
    close_between(first, descriptor);
    first = descriptor + 1;
  }
  close_between(first, UINT32_MAX);
}

scmp_arg_cmp argument_is(unsigned index, uint64_t value, uint64_t mask = UINT32_MAX) {
  return {index, SCMP_CMP_MASKED_EQ, mask, value};
}

// What is not allowed fails with EPERM instead of killing, because the C library tries to open
// files under /proc and /sys in passing, and does without them.
class Filter {
 public:
  Filter() { require(context_ != nullptr, Code::OutOfMemory, "cannot make a seccomp filter"); }

  void allow(int call, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    add(SCMP_ACT_ALLOW, call, conditions);
  }
  void hide(int call) { add(SCMP_ACT_ERRNO(ENOSYS), call, {}); }
  void load() { check(::seccomp_load(context_.get())); }

 private:
  void add(uint32_t action, int call, std::initializer_list<scmp_arg_cmp> conditions) {
    check(::seccomp_rule_add_array(context_.get(), action, call, conditions.size(),
                                   conditions.begin()));
  }
  static void check(int result) {
    errno = -result;
    if (result < 0) fail_errno("cannot confine the worker with seccomp");
  }

  std::unique_ptr<void, void (*)(void*)> context_{::seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                  ::seccomp_release};
};

void allow_memory(Filter& filter) {
  // Never executable, and only of the kind that RLIMIT_DATA counts. Memory that stopped being
  // writable would keep its pages and no longer count.
  const scmp_arg_cmp writable = argument_is(2, PROT_WRITE, PROT_WRITE | PROT_EXEC);
  const scmp_arg_cmp private_memory =
      argument_is(3, MAP_PRIVATE | MAP_ANONYMOUS, MAP_TYPE | MAP_ANONYMOUS | MAP_GROWSDOWN);
  filter.allow(SCMP_SYS(mmap), {writable, private_memory});
  filter.allow(SCMP_SYS(mmap), {argument_is(2, PROT_NONE), private_memory});
  filter.allow(SCMP_SYS(mprotect), {writable});
  for (const int call : {SCMP_SYS(munmap), SCMP_SYS(madvise), SCMP_SYS(brk)}) filter.allow(call);
}

void allow_threads(Filter& filter) {
  // A reset ends threads with their process, whereas a child process would keep the guest's RAM.
  filter.allow(SCMP_SYS(clone), {argument_is(0, CLONE_THREAD, CLONE_THREAD)});
  // A filter cannot see this call's flags. The C library falls back to clone.
  filter.hide(SCMP_SYS(clone3));
  filter.allow(SCMP_SYS(tgkill), {argument_is(0, ::getpid())});
  for (const int call :
       {SCMP_SYS(futex), SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(sched_yield),
        SCMP_SYS(sched_getaffinity), SCMP_SYS(gettid), SCMP_SYS(getpid), SCMP_SYS(rt_sigprocmask),
        SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigreturn), SCMP_SYS(sigaltstack),
        SCMP_SYS(restart_syscall), SCMP_SYS(exit), SCMP_SYS(exit_group)}) {
    filter.allow(call);
  }
}

void allow_signalling(Filter& filter, int doorbell, int interrupt) {
  filter.allow(SCMP_SYS(read), {argument_is(0, doorbell)});
  filter.allow(SCMP_SYS(write), {argument_is(0, interrupt)});
  filter.allow(SCMP_SYS(write), {argument_is(0, STDERR_FILENO)});
  for (const int call : {SCMP_SYS(ppoll), SCMP_SYS(clock_gettime), SCMP_SYS(clock_nanosleep)}) {
    filter.allow(call);
  }
}

}  // namespace

void change_user(const std::string& user) {
  uid_t uid = kNobody;
  gid_t gid = kNobody;
  if (!user.empty()) {
    const passwd* entry = ::getpwnam(user.c_str());
    require(entry != nullptr, Code::NotFound, "there is no user '{}'", user);
    uid = entry->pw_uid;
    gid = entry->pw_gid;
  }
  if (::setgroups(0, nullptr) != 0 || ::setresgid(gid, gid, gid) != 0 ||
      ::setresuid(uid, uid, uid) != 0) {
    fail_errno("cannot change to user {}", uid);
  }
  drop_capabilities();
}

void enter_sandbox(int doorbell, int interrupt, uint64_t memory_bytes) {
  close_all_but({STDERR_FILENO, doorbell, interrupt});
  drop_capabilities();
  if (kLimitsMemory) lower_limit(RLIMIT_DATA, memory_bytes);
  // A core file would hold clients' models and data.
  lower_limit(RLIMIT_CORE, 0);
  Filter filter;
  allow_memory(filter);
  allow_threads(filter);
  allow_signalling(filter, doorbell, interrupt);
  filter.load();
}

}  // namespace npu
