// SPDX-License-Identifier: MIT
#include "userspace/runtime/kernel/kernel_program.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/error.h"
#include "firmware/control/clock.h"
#include "firmware/program/image.h"
#include "userspace/runtime/job.h"
#include "userspace/runtime/kernel/transfer.h"

namespace npu::runtime {
namespace {

constexpr size_t kJobsPerCall = 32;

template <class Element>
drm_npu_array array_of(std::span<const Element> elements) {
  return {reinterpret_cast<uintptr_t>(elements.data()), static_cast<uint32_t>(elements.size()),
          sizeof(Element)};
}

// Decides which jobs ask for the initial recurrent state. One that asks may never run, so until it
// is known to have, later jobs depend on it; if it failed, the next job asks again.
struct StateResets {
  uint64_t requested_epoch = 0;
  uint64_t confirmed_epoch = 0;
  bool ask_again = false;
};

class KernelProgram final : public LoadedProgram {
 public:
  KernelProgram(Node& node, const Model& model, const Target& target, Priority priority)
      : node_(node), priority_(static_cast<uint32_t>(priority)) {
    require(node.description().program_version >= kImageVersion, Code::Version,
            "{} runs format {}, and libnpu " NPU_LIBRARY_VERSION " writes {}; update npu-device",
            node.path(), node.description().program_version, kImageVersion);
    footprint = measure_footprint(model.program(), target);
    const Bytes image = model.image();
    queue_ = node.create_queue(priority_);
    drm_npu_program_load load{.image = reinterpret_cast<uintptr_t>(image.view.data()),
                              .image_size = image.view.size(),
                              .memory_size = static_cast<uint64_t>(footprint.total()),
                              .queue = *queue_,
                              .threads = static_cast<uint32_t>(target.threads)};
    program_ = node.load_program(load);
    const int64_t timeout_ns = int64_t{node.limits().max_timeout_us} * 1000;
    drm_npu_result result{};
    while (node.wait(*queue_, load.sequence, kNever, timeout_ns, result) != Waited::Arrived) {
    }
  }

  std::unique_ptr<Runner> make_runner(Job& job) override;

  Node& node() const { return node_; }
  uint32_t id() const { return *program_; }
  bool stateful() const { return footprint.state_bytes > 0; }
  const Handle& queue() const { return queue_; }

  // Returns the first job's sequence number in queue(), which is replaced if it has failed.
  uint64_t submit(std::span<const drm_npu_job> jobs) {
    drm_npu_submit submit{.queue = *queue_, .jobs = array_of(jobs)};
    if (!node_.submit(submit)) {
      // With no state, nothing can tell that a job overtook those of the failed queue.
      if (stateful()) node_.outlast(*queue_, newest_sequence_);
      queue_ = node_.create_queue(priority_);
      submit.queue = *queue_;
      require(node_.submit(submit), Code::DeviceFault, "{} refuses work on a new queue",
              node_.path());
    }
    newest_sequence_ = submit.sequence + jobs.size() - 1;
    return submit.sequence;
  }

  StateResets resets;  // under the device's mutex

 private:
  Node& node_;
  uint32_t priority_;
  Handle program_;
  Handle queue_;
  uint64_t newest_sequence_ = 0;
};

// How a job is ordered against its neighbours in a chain.
struct Links {
  bool after_previous = false;  // in its own queue
  const Handle* waits_for = nullptr;
  bool signals = false;
};

class KernelRunner final : public Runner {
 public:
  KernelRunner(Job& job, KernelProgram& program)
      : job_(job), program_(program), transfer_(program.node(), job) {}

  static KernelRunner& of(Job* job) { return static_cast<KernelRunner&>(*job->runner); }
  KernelProgram& program() const { return program_; }
  const Handle& syncobj() const { return syncobj_; }

  void prepare() override {
    if (!job_.bindings_checked) transfer_.plan();
    copy_ns_ = 0;
    timed([&] { transfer_.copy_in(); });
  }

  // The result points into this object.
  drm_npu_job describe(const Links& links, StateResets& resets) {
    asks_for_reset_ =
        program_.stateful() && (job_.state_epoch != resets.requested_epoch || resets.ask_again);
    if (asks_for_reset_) resets = {job_.state_epoch, kUnconfirmed, false};
    const bool follows_reset = !asks_for_reset_ && resets.confirmed_epoch != resets.requested_epoch;

    size_t syncs = 0;
    if (job_.fence) syncs_[syncs++] = {static_cast<uint32_t>(job_.fence.get()), DRM_NPU_SYNC_FILE};
    if (links.waits_for != nullptr) syncs_[syncs++] = {**links.waits_for, 0};
    if (links.signals) {
      if (!syncobj_) syncobj_ = program_.node().create_syncobj();
      syncs_[syncs++] = {*syncobj_, DRM_NPU_SYNC_SIGNAL};
    }
    const std::span<const std::byte> arguments = transfer_.encode(asks_for_reset_);
    return {.type = DRM_NPU_JOB_RUN,
            .flags = links.after_previous || follows_reset ? DRM_NPU_JOB_AFTER_PREVIOUS : 0U,
            .program = program_.id(),
            .timeout_us = static_cast<uint32_t>(divide_up(job_.timeout_ns, 1000)),
            .ranges = array_of(transfer_.ranges()),
            .syncs = array_of<drm_npu_sync>({syncs_.data(), syncs}),
            .arguments = reinterpret_cast<uintptr_t>(arguments.data()),
            .arguments_size = static_cast<uint32_t>(arguments.size())};
  }

  void mark_submitted(uint64_t sequence) {
    queue_ = program_.queue();
    sequence_ = sequence;
  }

  void mark_refused(const Outcome& refusal) {
    refusal_ = refusal;
    asks_for_reset_ = false;
  }

  Waited finish(Deadline deadline) override {
    if (!refusal_.ok()) std::exchange(refusal_, {}).raise();
    drm_npu_result result{};
    try {
      const Waited waited =
          program_.node().wait(*queue_, sequence_, deadline, job_.timeout_ns, result);
      if (waited != Waited::Arrived) return waited;
    } catch (...) {
      settle(false);
      throw;
    }
    settle(true);
    timed([&] { transfer_.copy_out(); });
    if (job_.profiling != NPU_PROFILE_OFF) record(result);
    return Waited::Arrived;
  }

  void cancel() noexcept override {
    if (queue_) program_.node().cancel(*queue_, sequence_);
  }

 private:
  static constexpr uint64_t kUnconfirmed = UINT64_MAX;

  template <class Action>
  void timed(Action&& action) {
    const bool profiling = job_.profiling != NPU_PROFILE_OFF && transfer_.bytes_copied() > 0;
    const int64_t start = profiling ? device_time_ns() : 0;
    action();
    if (profiling) copy_ns_ += device_time_ns() - start;
  }

  // Lets go of the queue, which may be a failed one that only this job still kept.
  void settle(bool succeeded) {
    Handle queue;
    const std::scoped_lock lock(job_.device.mutex);
    queue.swap(queue_);
    StateResets& resets = program_.resets;
    if (!asks_for_reset_ || job_.state_epoch != resets.requested_epoch) return;
    if (succeeded) resets.confirmed_epoch = job_.state_epoch;
    resets.ask_again = !succeeded;
  }

  void record(const drm_npu_result& result) {
    const auto executed_ns = static_cast<int64_t>(result.transfer_ns + result.compute_ns);
    const auto total_ns = static_cast<int64_t>(result.end_ns - result.submit_ns);
    job_.profile = {.queue_ns = std::max<int64_t>(total_ns - executed_ns, 0),
                    .transfer_ns = static_cast<int64_t>(result.transfer_ns) + copy_ns_,
                    .compute_ns = static_cast<int64_t>(result.compute_ns),
                    .bytes_copied = transfer_.bytes_copied()};
  }

  Job& job_;
  KernelProgram& program_;
  Transfer transfer_;
  int64_t copy_ns_ = 0;
  Handle syncobj_;
  std::array<drm_npu_sync, 3> syncs_{};
  bool asks_for_reset_ = false;

  // Where the job is, or else why the driver did not take it.
  Handle queue_;
  uint64_t sequence_ = 0;
  Outcome refusal_;
};

std::unique_ptr<Runner> KernelProgram::make_runner(Job& job) {
  return std::make_unique<KernelRunner>(job, *this);
}

// Submits, in one call, the jobs from `first` on that are of one program. Returns their end.
size_t start_stretch(std::span<Job* const> jobs, size_t first, bool chained) {
  KernelProgram& program = KernelRunner::of(jobs[first]).program();
  const size_t room = std::min<size_t>(kJobsPerCall, program.node().limits().jobs_per_submit);
  size_t end = first + 1;
  while (end < jobs.size() && end - first < room && &jobs[end]->queue == &jobs[first]->queue) ++end;

  std::array<drm_npu_job, kJobsPerCall> described;
  StateResets resets = program.resets;
  for (size_t index = first; index < end; ++index) {
    const bool joins = chained && index == first && first > 0;
    const Links links{.after_previous = chained && index > first,
                      .waits_for = joins ? &KernelRunner::of(jobs[first - 1]).syncobj() : nullptr,
                      .signals = chained && index + 1 == end && end < jobs.size()};
    described[index - first] = KernelRunner::of(jobs[index]).describe(links, resets);
  }
  uint64_t sequence = program.submit({described.data(), end - first});
  program.resets = resets;
  for (Job* job : jobs.subspan(first, end - first))
    KernelRunner::of(job).mark_submitted(sequence++);
  return end;
}

}  // namespace

std::unique_ptr<LoadedProgram> load_kernel_program(Node& node, const Model& model,
                                                   const Target& target, Priority priority) {
  return std::make_unique<KernelProgram>(node, model, target, priority);
}

void start_kernel_jobs(std::span<Job* const> jobs, bool chained) {
  size_t started = start_stretch(jobs, 0, chained);
  try {
    while (started < jobs.size()) started = start_stretch(jobs, started, chained);
  } catch (...) {
    // The first are already running, so the refusal becomes the result of the rest.
    const Outcome refusal = Outcome::of_exception();
    for (Job* job : jobs.subspan(started)) KernelRunner::of(job).mark_refused(refusal);
  }
}

}  // namespace npu::runtime
