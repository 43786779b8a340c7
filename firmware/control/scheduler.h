// SPDX-License-Identifier: MIT
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "firmware/control/fair_queue.h"
#include "firmware/program/pacer.h"

namespace npu {

// Shares the embedded device among threads, by FairQueue's policy. Each job runs on the thread that
// brings it, and all but one of those sleep. It starts no thread and never allocates, and a job
// that meets no other takes no lock.
class Scheduler {
 public:
  // A stream of jobs, one at a time, such as a queue's or a request's.
  class Task final : public Pacer, private FairQueue::Entry {
   public:
    explicit Task(Scheduler& scheduler) : scheduler_(scheduler) {}

    // Waits for the device and calls `work`, which should use this task as its pacer. Fails with
    // Timeout once `work` has had more than `timeout_ns` of the device, and with Cancelled.
    template <class Work>
    void run(const FairQueue::Claim& claim, int64_t timeout_ns, Work&& work) {
      const Turn turn(*this, claim, timeout_ns);
      work();
    }
    void yield() override;

    // From any thread. Stops the job that waits or runs, and every later one until rearm().
    void cancel();
    void rearm() { cancelled_.store(false, std::memory_order_relaxed); }

   private:
    friend class Scheduler;

    class Turn {
     public:
      Turn(Task& task, const FairQueue::Claim& claim, int64_t timeout_ns) : task_(task) {
        task.enter(claim, timeout_ns);
      }
      Turn(const Turn&) = delete;
      ~Turn() { task_.leave(); }

     private:
      Task& task_;
    };

    void enter(const FairQueue::Claim& claim, int64_t timeout_ns);
    void leave() noexcept;
    bool await_turn(std::unique_lock<std::mutex>& lock);

    Scheduler& scheduler_;
    FairQueue::Claim request_;
    int64_t timeout_ns_ = 0;
    int64_t executed_ns_ = 0;
    int64_t resumed_at_ = 0;  // 0 until the job first reads the clock
    std::atomic<bool> cancelled_ = false;
    std::condition_variable wake_;
  };

 private:
  void begin_sharing();
  void pass_on();

  // Null while idle, the task that has the device to itself, or `this` while tasks share it.
  std::atomic<void*> owner_ = nullptr;

  // These are in use only while tasks share the device.
  std::mutex mutex_;
  FairQueue queue_;
  Task* running_ = nullptr;
  int64_t charged_until_ = 0;
};

// The failures of a job that is stopped, worded alike on every device.
[[noreturn]] void fail_timed_out(int64_t timeout_ns);
[[noreturn]] void fail_cancelled();

}  // namespace npu
