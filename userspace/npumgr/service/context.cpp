// SPDX-License-Identifier: MIT
#include "userspace/npumgr/service/context.h"

#include <utility>

namespace npu::manager {
namespace {

// A call on its way through a context's thread, which fills in only `failure`.
struct PendingCall {
  Quota::Charge charge;
  Reference<sd_bus_message, sd_bus_message_unref> call;
  std::function<void()> answer;
  std::exception_ptr failure;

  void reply() const {
    try {
      if (failure) std::rethrow_exception(failure);
      if (answer) return answer();
      sd_bus_reply_method_return(call.get(), "");
    } catch (const std::exception&) {
      reply_failure(call.get(), std::current_exception());
    }
  }
};

}  // namespace

Context::Context(std::shared_ptr<const Device> device, npu_priority priority, UserQuotas& quotas,
                 TaskQueue& bus_tasks)
    : device_(std::move(device)),
      priority_(priority),
      quotas_(quotas),
      slot_(quotas.contexts.take()),
      bus_tasks_(bus_tasks),
      thread_([this] {
        while (!finished_) tasks_.run_one();
      }) {}

Context::~Context() {
  thread_.join();
}

void Context::close(std::function<void()> done) {
  closed_ = true;
  for (const auto& [handle, network] : networks_) network->cancel();
  tasks_.post([this, done = std::move(done), networks = std::exchange(networks_, {})]() mutable {
    networks.clear();
    finished_ = true;
    bus_tasks_.post(std::move(done));
  });
}

std::shared_ptr<Network> Context::find(uint64_t network) const {
  const auto found = networks_.find(network);
  return found == networks_.end() ? nullptr : found->second;
}

void Context::create_network(sd_bus_message* call, uint64_t handle, int file,
                             std::vector<std::string> input_names,
                             std::vector<std::string> output_names) {
  const auto made = std::make_shared<std::shared_ptr<Network>>();
  defer(
      call,
      [=, this, inputs = std::move(input_names), outputs = std::move(output_names)] {
        require(!closed_, Code::Cancelled, "the context was destroyed");
        *made = std::make_shared<Network>(*device_, priority_, quotas_, file, inputs, outputs);
      },
      [=, this] {
        std::shared_ptr<Network> network = std::move(*made);
        require(!closed_, Code::Cancelled, "the context was destroyed");
        networks_[handle] = std::move(network);
        sd_bus_reply_method_return(call, "t", handle);
      });
}

void Context::destroy_network(sd_bus_message* call, uint64_t network) {
  std::shared_ptr<Network>& entry = networks_.at(network);
  entry->cancel();
  tasks_.post([last = std::move(entry)] {});
  networks_.erase(network);
  defer(call, [] {});
}

void Context::defer(sd_bus_message* call, std::function<void()> work,
                    std::function<void()> answer) {
  // The reference also keeps the call's descriptors open.
  auto pending = std::make_shared<PendingCall>(PendingCall{quotas_.calls.take()});
  pending->call.reset(sd_bus_message_ref(call));
  pending->answer = std::move(answer);
  tasks_.post([this, work = std::move(work), pending = std::move(pending)]() mutable {
    try {
      work();
    } catch (const std::exception&) {
      pending->failure = std::current_exception();
    }
    bus_tasks_.post([pending = std::move(pending)] { pending->reply(); });
  });
}

}  // namespace npu::manager
