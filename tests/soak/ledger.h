// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "tests/kernel/support/client.h"
#include "tests/soak/workload.h"

namespace npu::test {

// The jobs of one workload, over all the processes that ran it.
struct Account {
  std::atomic<int64_t> begun;
  std::atomic<int64_t> exact;
  std::atomic<int64_t> timed_out;
  std::atomic<int64_t> otherwise_failed;
  // In flight when their process was killed.
  std::atomic<int64_t> killed;

  int64_t unended() const { return begun - exact - timed_out - otherwise_failed - killed; }
};

// In memory that the soak shares with its clients.
struct Ledger {
  std::array<Account, kClients> accounts;
  std::atomic<bool> ending;
  // A client has met a wrong result, a stuck job or an error that has no cause.
  std::atomic<bool> broken;
  std::atomic<int64_t> last_result_ns;
  // The longest time in which no client got an exact result.
  std::atomic<int64_t> longest_outage_ns;

  int64_t total(std::atomic<int64_t> Account::* column) const {
    int64_t sum = 0;
    for (const Account& account : accounts) sum += account.*column;
    return sum;
  }

  void note_result() {
    const int64_t now = now_ns();
    int64_t last = last_result_ns;
    while (last < now && !last_result_ns.compare_exchange_weak(last, now)) continue;
    int64_t longest = longest_outage_ns;
    while (longest < now - last && !longest_outage_ns.compare_exchange_weak(longest, now - last)) {
    }
  }
};

}  // namespace npu::test
