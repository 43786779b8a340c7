// SPDX-License-Identifier: MIT
// Makes the CPU look like an older one to the libraries that this process loads later, so that
// peers with no switch for their instruction set can be held to ours. Linux traps CPUID on request.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace {

template <int... kPositions>
constexpr unsigned kBits = ((1U << kPositions) | ...);

bool keeps_avx_vnni = false;

bool allow_cpuid(bool allowed) {
  return ::syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed ? 1 : 0) == 0;
}

void answer_cpuid(int signal, siginfo_t* /*info*/, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  if (std::memcmp(reinterpret_cast<const void*>(registers[REG_RIP]), "\x0f\xa2", 2) != 0) {
    std::signal(signal, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto subleaf = static_cast<unsigned>(registers[REG_RCX]);
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  allow_cpuid(true);
  __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
  allow_cpuid(false);

  if (leaf == 7 && subleaf == 0) {
    // All of AVX-512, and AMX.
    ebx &= ~kBits<16, 17, 21, 26, 27, 28, 30, 31>;
    ecx &= ~kBits<1, 6, 11, 12, 14>;
    edx &= ~kBits<2, 3, 8, 22, 23, 24, 25>;
  } else if (leaf == 7 && subleaf == 1) {
    eax &= keeps_avx_vnni ? bit_AVXVNNI : 0;
    edx = 0;
  }
  registers[REG_RAX] = eax;
  registers[REG_RBX] = ebx;
  registers[REG_RCX] = ecx;
  registers[REG_RDX] = edx;
  registers[REG_RIP] += 2;
}

}  // namespace

// For this thread and those that it starts. False if the CPU or the kernel cannot trap CPUID.
extern "C" [[gnu::visibility("default")]] bool hide_wide_vectors(bool keep_avx_vnni) {
  keeps_avx_vnni = keep_avx_vnni;
  struct sigaction action{};
  action.sa_sigaction = answer_cpuid;
  action.sa_flags = SA_SIGINFO;
  return ::sigaction(SIGSEGV, &action, nullptr) == 0 && allow_cpuid(false);
}
