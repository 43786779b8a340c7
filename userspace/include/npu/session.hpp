// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include <npu/session.h>
#include <npu/device.hpp>
#include <npu/model.hpp>
#include <npu/status.hpp>
#include <npu/tensor.hpp>

namespace npu {
inline namespace v0 {

// An npu_binding: a vector, array, span or Buffer, and optionally its format. Like a string_view,
// it borrows both, and is meant to be made in the call that takes it.
class Memory {
 public:
  Memory(const void* data, uint64_t size) : binding_{const_cast<void*>(data), size, {}, {}, 0} {}
  template <class Range>
    requires requires(const Range& range) { std::span(range); }
  Memory(const Range& range) : Memory(std::span(range).data(), std::span(range).size_bytes()) {}
  Memory(const Buffer& buffer, uint64_t offset = 0, uint64_t size = 0)
      : binding_{nullptr, size, nullptr, buffer.get(), offset} {}
  Memory(const Memory& memory, const TensorFormat& format)
      : binding_(memory.binding_), format_(format.view()) {}

  // The result points into this object.
  npu_binding view() const {
    npu_binding binding = binding_;
    if (format_) binding.format = &*format_;
    return binding;
  }

 private:
  npu_binding binding_;
  std::optional<npu_format> format_;
};

// The inputs or the outputs of a call: {image, mask}, or a vector of Memory. It borrows them.
class MemoryList {
 public:
  MemoryList(std::initializer_list<Memory> list) { assign({list.begin(), list.size()}); }
  MemoryList(const std::vector<Memory>& list) { assign(list); }

  const npu_binding* data() const { return many_.empty() ? few_.data() : many_.data(); }
  size_t size() const { return size_; }

 private:
  void assign(std::span<const Memory> list) {
    if (list.size() > few_.size()) many_.resize(list.size());
    npu_binding* bindings = many_.empty() ? few_.data() : many_.data();
    for (const Memory& memory : list) bindings[size_++] = memory.view();
  }

  std::array<npu_binding, 8> few_;
  std::vector<npu_binding> many_;
  size_t size_ = 0;
};

// As npu_session_options.
struct SessionOptions {
  uint32_t threads = 0;
  npu_priority priority = NPU_PRIORITY_NORMAL;
  Duration timeout{};
};

class ModelSession : public Owner<npu_session, npu_session_destroy> {
 public:
  using Owner::Owner;
  // With no device, on the default one.
  explicit ModelSession(const Model& model, const Device& device = {},
                        const SessionOptions& options = {})
      : Owner(create(model, device, options)) {}

  const npu_device_info& device_info() const {
    return *npu_device_get_info(npu_session_device(get()));
  }
  uint32_t threads() const { return npu_session_threads(get()); }

  void run(const MemoryList& inputs, const MemoryList& outputs) const {
    check(npu_session_run(get(), inputs.data(), inputs.size(), outputs.data(), outputs.size()));
  }
  void reset_state() const { check(npu_session_reset_state(get())); }

 private:
  static npu_session* create(const Model& model, const Device& device,
                             const SessionOptions& options) {
    const npu_session_options view{sizeof view, options.threads, options.priority,
                                   options.timeout.count()};
    return make(npu_session_create, device.get(), model.get(), &view);
  }
};

class Request : public Owner<npu_request, npu_request_destroy> {
 public:
  using Owner::Owner;
  explicit Request(const ModelSession& session) : Owner(make(npu_request_create, session.get())) {}
  Request(const ModelSession& session, const MemoryList& inputs, const MemoryList& outputs)
      : Request(session) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      check(npu_request_bind_input(get(), index, inputs.data() + index));
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      check(npu_request_bind_output(get(), index, outputs.data() + index));
    }
  }

  void bind_input(size_t index, const Memory& memory) const {
    const npu_binding binding = memory.view();
    check(npu_request_bind_input(get(), index, &binding));
  }
  void bind_output(size_t index, const Memory& memory) const {
    const npu_binding binding = memory.view();
    check(npu_request_bind_output(get(), index, &binding));
  }

  void set_timeout(Duration timeout) const {
    check(npu_request_set_timeout(get(), timeout.count()));
  }
  void set_fence(int fd) const { check(npu_request_set_fence(get(), fd)); }
  void set_profiling(npu_profiling level) const { check(npu_request_set_profiling(get(), level)); }

  // Borrows `callback`, which is called as callback(npu_status) and must not throw.
  template <class Callback>
  void set_callback(Callback& callback) const {
    const auto call = [](npu_request*, npu_status status, void* context) noexcept {
      (*static_cast<Callback*>(context))(status);
    };
    void* context = const_cast<void*>(static_cast<const void*>(&callback));
    check(npu_request_set_callback(get(), call, context));
  }

  int fd() const {
    int fd = -1;
    check(npu_request_fd(get(), &fd));
    return fd;
  }

  void run() const { check(npu_request_run(get())); }
  void submit() const { check(npu_request_submit(get())); }
  void cancel() const { check(npu_request_cancel(get())); }

  // These throw the failure of a job that has ended. Signals do not end wait(); wait_for() gives
  // false if the time limit or a signal came first.
  void wait() const {
    while (!wait_for(kForever)) {
    }
  }
  bool wait_for(Duration timeout) const {
    return arrived(npu_request_wait(get(), timeout.count()));
  }

  npu_profile profile() const {
    npu_profile profile{};
    profile.struct_size = sizeof profile;
    check(npu_request_profile(get(), &profile));
    return profile;
  }
};

// submit({first.get(), second.get()}, NPU_SUBMIT_CHAIN)
inline void submit(std::initializer_list<npu_request*> requests, uint32_t flags = 0) {
  check(npu_submit(requests.begin(), requests.size(), flags));
}

}  // namespace v0
}  // namespace npu
