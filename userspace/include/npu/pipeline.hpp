// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <npu/pipeline.h>
#include <npu/session.hpp>
#include <npu/status.hpp>

namespace npu {
inline namespace v0 {

// A task that has ended. Its failure is a value, so that the caller learns which task it was.
struct FinishedTask : npu_task {
  npu_status status;
  std::string message;
};

// A wait here gives up at its time limit, or on a signal.
class Pipeline : public Owner<npu_pipeline, npu_pipeline_destroy> {
 public:
  using Owner::Owner;
  explicit Pipeline(std::span<const ModelSession> sessions, uint32_t depth = 0)
      : Owner(create(sessions, depth)) {}
  explicit Pipeline(const ModelSession& session, uint32_t depth = 0)
      : Pipeline({&session, 1}, depth) {}

  // The task's id, or nothing if the pipeline stayed full.
  std::optional<uint64_t> put(const MemoryList& inputs, const MemoryList& outputs,
                              void* context = nullptr, Duration timeout = kForever) const {
    uint64_t id = 0;
    const npu_status status = npu_pipeline_put(get(), inputs.data(), inputs.size(), outputs.data(),
                                               outputs.size(), context, timeout.count(), &id);
    return arrived(status) ? std::optional(id) : std::nullopt;
  }

  // The oldest task, or nothing if it has not ended or the pipeline is closed and empty.
  std::optional<FinishedTask> take(Duration timeout = kForever) const {
    FinishedTask task{};
    task.struct_size = sizeof(npu_task);
    task.status = npu_pipeline_get(get(), timeout.count(), &task);
    if (task.id == 0 && (task.status == NPU_NOT_FOUND || !arrived(task.status))) return {};
    if (task.status != NPU_OK) task.message = npu_last_error();
    return task;
  }
  std::optional<FinishedTask> try_take() const { return take(Duration::zero()); }

  bool drain(Duration timeout = kForever) const {
    return arrived(npu_pipeline_drain(get(), timeout.count()));
  }
  void close() const { check(npu_pipeline_close(get())); }
  size_t pending() const { return npu_pipeline_pending(get()); }

 private:
  static npu_pipeline* create(std::span<const ModelSession> sessions, uint32_t depth) {
    std::vector<npu_session*> handles;
    handles.reserve(sessions.size());
    for (const ModelSession& session : sessions) handles.push_back(session.get());
    const npu_pipeline_options options{sizeof options, depth};
    return make(npu_pipeline_create, handles.data(), handles.size(), &options);
  }
};

}  // namespace v0
}  // namespace npu
