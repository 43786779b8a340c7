// SPDX-License-Identifier: MIT
#pragma once

#include <chrono>

#include "tests/soak/ledger.h"

namespace npu::test {

inline constexpr std::chrono::milliseconds kJobTimeout{200};

// Runs jobs until the soak ends, and opens a device again whenever it loses one. Fails for a job
// that is wrong or stuck, and if the process ends with more than it began with.
void run_client(const Workload& workload, Ledger& ledger, Account& account);

}  // namespace npu::test
