// SPDX-License-Identifier: MIT
#include <array>

#include "userspace/runtime/api/boundary.h"
#include "userspace/runtime/pipeline.h"
#include "userspace/runtime/session.h"

using namespace npu::runtime;
using npu::Code;
using npu::require;

struct npu_request : Request {
  using Request::Request;
};

struct npu_pipeline : Pipeline {
  using Pipeline::Pipeline;
};

namespace {

constexpr size_t kJobsPerSubmission = 256;

const std::shared_ptr<Session>& session_of(const npu_session* handle) {
  return present(handle, "the session").session;
}

Job& job_of(const npu_request* request) {
  return present(request, "the request").job();
}

// For the calls that a pending job forbids.
Job& finished_job_of(const npu_request* request) {
  Job& job = job_of(request);
  job.queue.require_finished(job);
  return job;
}

npu_status bind_port(npu_request* request, Side side, size_t index, const npu_binding* binding) {
  return guarded(
      [&] { finished_job_of(request).bind(side, index, present(binding, "the binding")); });
}

}  // namespace

npu_status npu_session_create(npu_device* device, const npu_model* model,
                              const npu_session_options* options, npu_session** out_session) {
  return create(out_session, [&] {
    const npu_model& loaded = present(model, "the model");
    const npu_session_options& settings = read_struct(options, "npu_session_options");
    const npu_device used = device != nullptr ? *device : npu_device{Device::open(nullptr)};
    return new npu_session{used, loaded,
                           std::make_shared<Session>(used.device, loaded.model, settings)};
  });
}

void npu_session_destroy(npu_session* session) {
  delete session;
}

const npu_model* npu_session_model(const npu_session* session) {
  return session != nullptr ? &session->model : nullptr;
}

npu_device* npu_session_device(const npu_session* session) {
  return session != nullptr ? const_cast<npu_device*>(&session->device) : nullptr;
}

uint32_t npu_session_threads(const npu_session* session) {
  return session != nullptr ? session->session->target().threads : 0;
}

npu_status npu_session_reset_state(npu_session* session) {
  return guarded([&] { session_of(session)->queue().reset_state(); });
}

npu_status npu_session_run(npu_session* session, const npu_binding* inputs, size_t input_count,
                           const npu_binding* outputs, size_t output_count) {
  return guarded([&] {
    return session_of(session)->run(array_of(inputs, input_count, "inputs"),
                                    array_of(outputs, output_count, "outputs"));
  });
}

npu_status npu_request_create(npu_session* session, npu_request** out_request) {
  return create(out_request, [&] { return new npu_request(session_of(session)); });
}

void npu_request_destroy(npu_request* request) {
  delete request;
}

npu_status npu_request_bind_input(npu_request* request, size_t index, const npu_binding* binding) {
  return bind_port(request, Side::Input, index, binding);
}

npu_status npu_request_bind_output(npu_request* request, size_t index, const npu_binding* binding) {
  return bind_port(request, Side::Output, index, binding);
}

npu_status npu_request_set_timeout(npu_request* request, int64_t timeout_ns) {
  return guarded([&] {
    Job& job = finished_job_of(request);
    job.timeout_ns = request->session().checked_timeout(timeout_ns);
  });
}

npu_status npu_request_set_fence(npu_request* request, int fd) {
  return guarded([&] {
    Job& job = finished_job_of(request);
    job.fence = fd == -1 ? npu::UniqueFd() : duplicate(fd);
  });
}

npu_status npu_request_set_callback(npu_request* request, npu_callback callback, void* context) {
  return guarded([&] {
    Job& job = finished_job_of(request);
    job.callback = callback;
    job.callback_request = request;
    job.callback_context = context;
  });
}

npu_status npu_request_fd(npu_request* request, int* out_fd) {
  return guarded([&] {
    Job& job = job_of(request);
    present(out_fd, "out_fd") = job.queue.event_of(job);
  });
}

npu_status npu_request_run(npu_request* request) {
  return guarded([&] {
    Job& job = job_of(request);
    return job.queue.run(job);
  });
}

npu_status npu_request_submit(npu_request* request) {
  return npu_submit(&request, 1, 0);
}

npu_status npu_submit(npu_request* const* requests, size_t count, uint32_t flags) {
  return guarded([&] {
    check_flags(flags, NPU_SUBMIT_CHAIN);
    require(count <= kJobsPerSubmission, Code::LimitExceeded,
            "the submission has {} jobs, and the limit is {}", count, kJobsPerSubmission);
    std::array<Job*, kJobsPerSubmission> jobs;
    size_t listed = 0;
    for (const npu_request* request : array_of(requests, count, "requests")) {
      jobs[listed++] = &job_of(request);
    }
    if (count > 0) Queue::submit({jobs.data(), count}, (flags & NPU_SUBMIT_CHAIN) != 0);
  });
}

npu_status npu_request_wait(npu_request* request, int64_t timeout_ns) {
  return guarded([&] {
    Job& job = job_of(request);
    return job.queue.wait(job, deadline_after(timeout_ns));
  });
}

npu_status npu_request_cancel(npu_request* request) {
  return guarded([&] {
    Job& job = job_of(request);
    job.queue.cancel(job);
  });
}

npu_status npu_request_set_profiling(npu_request* request, npu_profiling level) {
  return guarded([&] {
    require(level <= NPU_PROFILE_OPERATORS, Code::InvalidArgument, "{} is not an npu_profiling",
            static_cast<int>(level));
    Job& job = finished_job_of(request);
    if (level == job.profiling) return;
    job.operator_ns.resize(level == NPU_PROFILE_OPERATORS ? job.model.info().operator_count : 0);
    job.profiling = level;
    job.profiled = false;
    job.bindings_checked = false;
  });
}

npu_status npu_request_profile(npu_request* request, npu_profile* out_profile) {
  return guarded([&] {
    const Job& job = finished_job_of(request);
    require(job.profiled, Code::InvalidArgument,
            "there is no profile: turn profiling on, then run a job that succeeds");
    npu_profile profile = job.profile;
    profile.operator_count = static_cast<uint32_t>(job.operator_ns.size());
    profile.operator_ns = job.operator_ns.data();
    write_struct(out_profile, profile, "npu_profile");
  });
}

npu_status npu_pipeline_create(npu_session* const* sessions, size_t count,
                               const npu_pipeline_options* options, npu_pipeline** out_pipeline) {
  return create(out_pipeline, [&] {
    std::vector<std::shared_ptr<Session>> shared;
    for (const npu_session* session : array_of(sessions, count, "sessions")) {
      shared.push_back(session_of(session));
    }
    return new npu_pipeline(shared, read_struct(options, "npu_pipeline_options").depth);
  });
}

void npu_pipeline_destroy(npu_pipeline* pipeline) {
  delete pipeline;
}

npu_status npu_pipeline_put(npu_pipeline* pipeline, const npu_binding* inputs, size_t input_count,
                            const npu_binding* outputs, size_t output_count, void* context,
                            int64_t timeout_ns, uint64_t* out_id) {
  return guarded([&] {
    uint64_t unwanted = 0;
    uint64_t& id = out_id != nullptr ? *out_id : unwanted;
    id = 0;
    return present(pipeline, "the pipeline")
        .put(array_of(inputs, input_count, "inputs"), array_of(outputs, output_count, "outputs"),
             context, deadline_after(timeout_ns), id);
  });
}

npu_status npu_pipeline_get(npu_pipeline* pipeline, int64_t timeout_ns, npu_task* out_task) {
  return guarded([&] {
    // Written first, so that a bad struct loses no task.
    npu_task task{};
    write_struct(out_task, task, "npu_task");
    const Code code = present(pipeline, "the pipeline").get(deadline_after(timeout_ns), task);
    write_struct(out_task, task, "npu_task");
    return code;
  });
}

npu_status npu_pipeline_drain(npu_pipeline* pipeline, int64_t timeout_ns) {
  return guarded(
      [&] { return present(pipeline, "the pipeline").drain(deadline_after(timeout_ns)); });
}

npu_status npu_pipeline_close(npu_pipeline* pipeline) {
  return guarded([&] { present(pipeline, "the pipeline").close(); });
}

size_t npu_pipeline_pending(const npu_pipeline* pipeline) {
  return pipeline != nullptr ? pipeline->pending() : 0;
}
