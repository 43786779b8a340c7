// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <thread>

#include "userspace/runtime/device.h"
#include "userspace/runtime/job.h"
#include "userspace/runtime/waiting.h"

namespace npu::runtime {

// The pending jobs of one session, which finish oldest first.
//
// A job is finished by a thread that is waiting anyway wherever that is possible, so most runs
// involve no other. The worker starts with the first job that must finish while nobody waits: one
// with a callback or a descriptor, or any submitted to a device that does not run by itself.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  explicit Queue(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  // Reports the job's outcome.
  Code run(Job& job);
  // The jobs are of any queues of one device.
  static void submit(std::span<Job* const> jobs, bool chained);

  // Until the job with this ticket has finished.
  Waited wait(uint64_t ticket, Deadline deadline);
  // Until the job's latest submission has finished. Reports its outcome.
  Code wait(Job& job, Deadline deadline);
  // Fails if the job is still pending.
  void require_finished(Job& job);
  void cancel(Job& job);
  // Cancels the job for good, and returns once nothing refers to it.
  void retire(Job& job);

  int event_of(Job& job);
  void reset_state();
  // The pending jobs that the device has yet to end.
  uint64_t backlog();
  // Ends the worker. No job may be pending.
  void close();

 private:
  using Lock = std::unique_lock<std::mutex>;

  // A callback in progress. They nest if one waits for another job.
  struct Call {
    const Job* job;
    const Call* outer;
  };

  uint64_t pending() const { return submitted_ - finished_; }
  bool on_worker() const { return std::this_thread::get_id() == worker_id_; }
  bool is_calling_back(const Job& job) const;
  bool can_finish_oldest(Deadline deadline) const;

  void admit(Job& job, std::span<Job* const> all);
  void append(Job& job);
  void start_worker();
  void work();
  Waited await(Lock& lock, uint64_t ticket, Deadline deadline);
  void await_firmly(Lock& lock, uint64_t ticket);
  Waited finish_oldest(Lock& lock, Deadline deadline);
  void complete(Job& job);
  void complete_and_call_back(Lock& lock, Job& job);
  void request_stop(Job& job);

  const std::shared_ptr<Device> device_;
  Job* oldest_ = nullptr;
  Job* newest_ = nullptr;
  uint64_t submitted_ = 0;
  uint64_t finished_ = 0;
  uint64_t state_epoch_ = 0;
  bool finishing_ = false;  // a thread is inside the oldest job's runner
  Condition progress_;

  std::thread worker_;
  std::thread::id worker_id_;
  uint64_t worker_goal_ = 0;  // the newest ticket that the worker must see finished
  Condition worker_wanted_;
  const Call* calls_ = nullptr;
  bool closed_ = false;
};

// Reports a wait that did not arrive.
Code report_unfinished(Waited waited);

}  // namespace npu::runtime
