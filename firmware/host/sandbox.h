// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>

namespace npu {

// Gives up root for `user`, or for nobody if that is empty.
void change_user(const std::string& user);

// Confines this process, which has one thread, for good. It keeps its mappings, and can compute,
// start threads, take up to `memory_bytes` of private memory, read `doorbell`, and write to
// `interrupt` and standard error. Its other descriptors are closed and its capabilities dropped.
void enter_sandbox(int doorbell, int interrupt, uint64_t memory_bytes);

}  // namespace npu
