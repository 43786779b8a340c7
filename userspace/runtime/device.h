// SPDX-License-Identifier: MIT
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <npu/device.h>

#include "base/unique_fd.h"
#include "firmware/control/fair_queue.h"
#include "firmware/program/executable.h"
#include "userspace/runtime/waiting.h"

// What a backend provides. Everything else in libnpu is common to all of them.
namespace npu::runtime {

class Model;
struct Buffer;
struct Job;

// A backend's part of one request. A job is prepared, started by the device, and finished.
class Runner {
 public:
  virtual ~Runner() = default;

  // Takes in the job's bindings and inputs.
  virtual void prepare() = 0;
  // Called for the oldest job of its session. Arrives once the outputs are in place, or fails as
  // the job did. A device that works on the caller's thread does the work here, with no deadline.
  virtual Waited finish(Deadline deadline) = 0;
  // Called under the device's mutex, for a job that has been started and not finished.
  virtual void cancel() noexcept = 0;
};

// A backend's part of one session.
class LoadedProgram {
 public:
  virtual ~LoadedProgram() = default;
  virtual std::unique_ptr<Runner> make_runner(Job& job) = 0;

  Footprint footprint;
};

// The objects of one kind that exist, and their size.
struct Tally {
  std::atomic<uint32_t> count = 0;
  std::atomic<uint64_t> bytes = 0;

  void add(uint64_t size) {
    ++count;
    bytes += size;
  }
  void remove(uint64_t size) {
    --count;
    bytes -= size;
  }
};

class Device {
 public:
  // NULL is the default device.
  static std::shared_ptr<Device> open(const char* name);
  static std::vector<std::string> list();

  Device() = default;
  Device(const Device&) = delete;
  virtual ~Device() = default;

  const npu_device_info& info() const { return info_; }
  // 0 threads are half the cores, which leaves the rest to the application.
  Target target(uint32_t threads) const;
  // False if jobs make progress only inside Runner::finish(). Chains are then the caller's to
  // order.
  virtual bool runs_by_itself() const = 0;
  virtual npu_peak_rate peak_rate() const = 0;
  virtual void inject(npu_injection injection) = 0;

  // Gives a buffer of a known size its memory.
  virtual void allocate(Buffer& buffer) = 0;
  // Makes an imported dma-buf reachable.
  virtual void attach(Buffer& buffer) = 0;
  virtual UniqueFd export_buffer(const Buffer& buffer) = 0;

  virtual std::unique_ptr<LoadedProgram> load(const Model& model, const Target& target,
                                              Priority priority) = 0;
  // Called under the mutex, with prepared jobs. If it fails, it has started none.
  virtual void start(std::span<Job* const> jobs, bool chained) = 0;

  // Guards the queues of all its sessions, since one submission may span them.
  std::mutex mutex;
  Tally sessions;
  Tally buffers;

 protected:
  npu_device_info info_{};
};

}  // namespace npu::runtime
