// SPDX-License-Identifier: MIT
#include <map>
#include <memory>

#include "arguments.h"

namespace npu::python {
namespace {

// A run on the calling thread cannot be interrupted, so longer ones go to the device's own thread.
constexpr uint64_t kMacsInPlace = 2'000'000'000;

npu_priority parse_priority(const std::string& name) {
  if (name == "low") return NPU_PRIORITY_LOW;
  if (name == "normal") return NPU_PRIORITY_NORMAL;
  if (name == "high") return NPU_PRIORITY_HIGH;
  throw Error(NPU_INVALID_ARGUMENT, "the priority must be 'low', 'normal' or 'high'");
}

Duration to_duration(std::optional<double> seconds) {
  if (seconds && !(*seconds > 0)) throw Error(NPU_INVALID_ARGUMENT, "the timeout must be above 0");
  return Duration(seconds ? static_cast<int64_t>(std::clamp(*seconds * 1e9, 1.0, 1e18)) : 0);
}

struct Session {
  Session(nb::handle model, nb::handle device, uint32_t threads, const std::string& priority,
          std::optional<double> timeout)
      : interface(model), device(nb::borrow(device)) {
    const auto& opened = nb::cast<const Device&>(device);
    const SessionOptions options{threads, parse_priority(priority), to_duration(timeout)};
    in_place = std::string_view(opened.info().transport) == "embedded" &&
               interface.model->info().macs < kMacsInPlace;
    const WithoutGil released;
    session = ModelSession(*interface.model, opened, options);
  }

  Interface interface;
  nb::object device;
  ModelSession session;
  bool in_place;
  // Kept from one run to the next, unless a thread is using it.
  Request spare;
};

void bind(const Request& request, const Arguments& arguments) {
  for (size_t index = 0; index < arguments.inputs().size(); ++index) {
    check(npu_request_bind_input(request.get(), index, &arguments.inputs()[index]));
  }
  for (size_t index = 0; index < arguments.outputs().size(); ++index) {
    check(npu_request_bind_output(request.get(), index, &arguments.outputs()[index]));
  }
}

// The job has ended when this returns, however it does.
void run_interruptibly(const Request& request) {
  request.submit();
  try {
    wait_until({}, [&](Duration slice) { return request.wait_for(slice); });
  } catch (const nb::python_error&) {
    const WithoutGil released;
    npu_request_cancel(request.get());
    while (npu_request_wait(request.get(), NPU_FOREVER) == NPU_INTERRUPTED) {
    }
    throw;
  }
}

nb::list run(Session& self, const Arguments& arguments) {
  if (self.in_place) {
    const auto inputs = arguments.inputs();
    const auto outputs = arguments.outputs();
    const WithoutGil released;
    check(npu_session_run(self.session.get(), inputs.data(), inputs.size(), outputs.data(),
                          outputs.size()));
  } else {
    Request request = self.spare ? std::move(self.spare) : Request(self.session);
    bind(request, arguments);
    run_interruptibly(request);
    self.spare = std::move(request);
  }
  return arguments.results();
}

// Session.run, without nanobind's dispatcher, whose way with *args and **kwargs takes as long as
// a small model does.
PyObject* call_run(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* names) {
  try {
    try {
      if (!nb::inst_ready(self))
        throw Error(NPU_INVALID_ARGUMENT, "the session is not initialised");
      Session& session = *nb::inst_ptr<Session>(self);
      const nb::object named = names != nullptr ? nb::dict() : nb::object();
      for (Py_ssize_t index = 0; names != nullptr && index < PyTuple_GET_SIZE(names); ++index) {
        named[nb::handle(PyTuple_GET_ITEM(names, index))] = nb::handle(values[count + index]);
      }
      return run(session, {session.interface, std::span(values, count), named}).release().ptr();
    } catch (const Error& error) {
      set_error(error);
    }
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

// A run whose memory is bound once.
class Job {
 public:
  Job(const Session& session, const nb::tuple& positional, nb::handle named)
      : arguments_(session.interface, positional, named),
        request_(session.session),
        in_place_(session.in_place) {
    bind(request_, arguments_);
  }

  nb::list run() {
    const Turn turn(*this);
    execute(NPU_PROFILE_OFF);
    return arguments_.results();
  }

  nb::dict profile() {
    const Turn turn(*this);
    execute(NPU_PROFILE_OPERATORS);
    const npu_profile profile = request_.profile();
    nb::dict fields;
    fields["queue_ns"] = profile.queue_ns;
    fields["transfer_ns"] = profile.transfer_ns;
    fields["compute_ns"] = profile.compute_ns;
    fields["bytes_copied"] = profile.bytes_copied;
    fields["operator_ns"] = to_tuple(std::span(profile.operator_ns, profile.operator_count));
    return fields;
  }

  void wait_for_fence(int fd) {
    const Turn turn(*this);
    request_.set_fence(fd);
    fenced_ = true;
  }

  void cancel() const { request_.cancel(); }
  // Also stops a run that another thread is about to start.
  void abandon() {
    abandoned_ = true;
    cancel();
  }

 private:
  // A request takes one thread at a time, and the GIL guards the flag.
  struct Turn {
    explicit Turn(Job& job) : job(job) {
      if (std::exchange(job.in_use_, true)) {
        throw Error(NPU_BUSY, "another thread is running this job; prepare one for each thread");
      }
    }
    Turn(const Turn&) = delete;
    ~Turn() { job.in_use_ = false; }

    Job& job;
  };

  void execute(npu_profiling profiling) {
    arguments_.refresh();
    if (abandoned_) throw Error(NPU_CANCELLED, "the job was cancelled");
    request_.set_profiling(profiling);
    if (std::exchange(fenced_, false) || !in_place_) return run_interruptibly(request_);
    const WithoutGil released;
    request_.run();
  }

  Arguments arguments_;
  Request request_;
  bool in_place_;
  bool fenced_ = false;
  bool in_use_ = false;
  bool abandoned_ = false;
};

class TaskPipeline {
 public:
  TaskPipeline(const nb::iterable& sessions, uint32_t depth) {
    std::vector<npu_session*> handles;
    for (const nb::handle session : sessions) {
      if (!nb::isinstance<Session>(session)) throw nb::type_error("a pipeline takes sessions");
      if (handles.empty()) interface_ = nb::cast<const Session&>(session).interface;
      sessions_.append(session);
      handles.push_back(nb::cast<const Session&>(session).session.get());
    }
    const npu_pipeline_options options{sizeof options, depth};
    npu_pipeline* pipeline = nullptr;
    check(npu_pipeline_create(handles.data(), handles.size(), &options, &pipeline));
    pipeline_ = Pipeline(pipeline);
  }

  TaskPipeline(const TaskPipeline&) = delete;
  // Its tasks may be queued behind a job that waits for another Python thread.
  ~TaskPipeline() {
    const WithoutGil released;
    pipeline_ = {};
  }

  const Pipeline& pipeline() const { return pipeline_; }

  // Nothing if the pipeline stayed full.
  std::optional<uint64_t> put(const nb::tuple& positional, const nb::dict& named,
                              std::optional<double> timeout) {
    auto made = std::make_unique<Arguments>(*interface_, positional, named);
    Arguments* arguments = made.get();
    tasks_[arguments] = std::move(made);
    uint64_t id = 0;
    const auto attempt = [&](Duration slice) {
      const auto inputs = arguments->inputs();
      const auto outputs = arguments->outputs();
      const npu_status status =
          npu_pipeline_put(pipeline_.get(), inputs.data(), inputs.size(), outputs.data(),
                           outputs.size(), arguments, slice.count(), &id);
      if (status != NPU_BUSY && status != NPU_INTERRUPTED) check(status);
      return status == NPU_OK;
    };
    try {
      if (wait_until(timeout, attempt)) return id;
    } catch (...) {
      tasks_.erase(arguments);
      throw;
    }
    tasks_.erase(arguments);
    return {};
  }

  // None if no task ended in time, or the pipeline is closed and empty.
  nb::object get(std::optional<double> timeout) {
    npu_task task{sizeof task};
    npu_status status = NPU_OK;
    wait_until(timeout, [&](Duration slice) {
      status = npu_pipeline_get(pipeline_.get(), slice.count(), &task);
      return task.id != 0 || (status != NPU_BUSY && status != NPU_INTERRUPTED);
    });
    if (task.id == 0) return nb::none();
    const auto entry = tasks_.extract(static_cast<Arguments*>(task.context));
    if (status != NPU_OK) {
      throw Error(status, ("task " + std::to_string(task.id) + ": " + npu_last_error()).c_str());
    }
    return nb::make_tuple(task.id, entry.mapped()->results());
  }

 private:
  nb::list sessions_;
  std::optional<Interface> interface_;
  std::map<Arguments*, std::unique_ptr<Arguments>> tasks_;
  Pipeline pipeline_;
};

}  // namespace

void define_session(nb::module_& module) {
  nb::class_<Job>(module, "Job")
      .def("run", &Job::run)
      .def("cancel", &Job::cancel)
      .def("_abandon", &Job::abandon)
      .def("wait_for_fence", &Job::wait_for_fence, "fd"_a)
      .def("profile", &Job::profile);

  static PyMethodDef methods[] = {
      {"run", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_run)),
       METH_FASTCALL | METH_KEYWORDS,
       "run($self, /, *inputs, convert=False, dequantize=False, out=None, **named)\n--\n\n"
       "Runs the model on inputs given by position or by name, and gives a list of its outputs."},
      {}};
  static const PyType_Slot slots[] = {{Py_tp_methods, methods}, {}};
  nb::class_<Session>(module, "Session", nb::type_slots(slots))
      .def(nb::init<nb::handle_t<Model>, nb::handle_t<Device>, uint32_t, const std::string&,
                    std::optional<double>>(),
           "model"_a, "device"_a, "threads"_a, "priority"_a, "timeout"_a.none())
      .def_prop_ro("model", [](const Session& self) { return self.interface.owner; })
      .def_ro("device", &Session::device)
      .def_prop_ro("threads", [](const Session& self) { return self.session.threads(); })
      .def(
          "prepare",
          [](const Session& self, const nb::args& positional, const nb::kwargs& named) {
            return new Job(self, positional, named);
          },
          nb::rv_policy::take_ownership)
      .def("reset_state", [](const Session& self) { self.session.reset_state(); });

  nb::class_<TaskPipeline>(module, "Pipeline")
      .def(nb::init<const nb::iterable&, uint32_t>(), "sessions"_a, "depth"_a = 0)
      .def("_put", &TaskPipeline::put, "positional"_a, "named"_a, "timeout"_a.none())
      .def("get", &TaskPipeline::get, "timeout"_a = nb::none())
      .def(
          "drain",
          [](const TaskPipeline& self, std::optional<double> timeout) {
            return wait_until(timeout,
                              [&](Duration slice) { return self.pipeline().drain(slice); });
          },
          "timeout"_a = nb::none())
      .def("close", [](const TaskPipeline& self) { self.pipeline().close(); })
      .def_prop_ro("pending", [](const TaskPipeline& self) { return self.pipeline().pending(); });
}

}  // namespace npu::python
