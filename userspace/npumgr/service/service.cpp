// SPDX-License-Identifier: MIT
#include "userspace/npumgr/service/service.h"

#include <linux/capability.h>
#include <npumgr.h>
#include <systemd/sd-event.h>

#include <csignal>

#include "userspace/npumgr/service/context.h"

namespace npu::manager {
namespace {

using Call = sd_bus_message*;

struct Caller {
  uid_t user = 0;
  bool may_raise_priority = false;
};

Caller identify(Call call) {
  sd_bus_creds* found = nullptr;
  const uint64_t wanted = SD_BUS_CREDS_EUID | SD_BUS_CREDS_EFFECTIVE_CAPS | SD_BUS_CREDS_AUGMENT;
  check_bus(sd_bus_query_sender_creds(call, wanted, &found), "identify the caller");
  const Reference<sd_bus_creds, sd_bus_creds_unref> credentials(found);
  Caller caller;
  check_bus(sd_bus_creds_get_euid(found, &caller.user), "identify the caller");
  // Only the user comes from the bus. Capabilities come from /proc, and anyone can have them all
  // in a user namespace, so they are believed of root alone.
  const bool vouched = (sd_bus_creds_get_augmented_mask(found) & SD_BUS_CREDS_EUID) == 0;
  require(vouched, Code::PermissionDenied, "the bus does not say who the caller is");
  caller.may_raise_priority =
      caller.user == 0 && sd_bus_creds_has_effective_cap(found, CAP_SYS_NICE) > 0;
  return caller;
}

uint64_t read_handle(Call call) {
  const auto handle = read_argument<uint64_t>(call, 't');
  require(handle != 0, Code::InvalidArgument, "a handle is never 0");
  return handle;
}

uint32_t read_index(Call call) {
  const auto index = read_argument<int32_t>(call, 'i');
  require(index >= 0, Code::InvalidArgument, "the index {} is negative", index);
  return index;
}

// The methods of the bus object. Each answers its call, now or later, unless it fails.
class Service {
 public:
  explicit Service(Settings settings) : settings_(std::move(settings)) {
    if (!settings_.device.empty()) open_device(0);
  }
  Service(const Service&) = delete;
  ~Service() {
    for (auto& [handle, client] : clients_) close(client);
    while (!clients_.empty()) tasks_.run_one();
  }

  TaskQueue& tasks() { return tasks_; }

  void list_devices(Call call) { reply_names(call, device_names()); }

  void query_device(Call call) {
    reply_attributes(call, open_device(read_argument<uint32_t>(call, 'u'))->info());
  }

  void create_context(Call call) {
    const auto device = read_argument<uint32_t>(call, 'u');
    const auto priority = read_argument<int32_t>(call, 'i');
    require(priority >= NPU_PRIORITY_LOW && priority <= NPU_PRIORITY_HIGH, Code::InvalidArgument,
            "the priority is {}; give -1 for low, 0 for normal or 1 for high", priority);
    const Caller caller = identify(call);
    require(priority < NPU_PRIORITY_HIGH || caller.may_raise_priority, Code::PermissionDenied,
            "high priority is for root with CAP_SYS_NICE; ask for normal priority");
    UserQuotas& quotas = users_.try_emplace(caller.user, settings_.user_memory_bytes).first->second;

    const uint64_t handle = ++last_handle_;
    Client& client = clients_[handle] = {this, handle, sd_bus_message_get_sender(call)};
    try {
      sd_bus_track* track = nullptr;
      check_bus(sd_bus_track_new(sd_bus_message_get_bus(call), &track, on_departure, &client));
      client.track.reset(track);
      check_bus(sd_bus_track_add_sender(track, call));
      client.context = std::make_unique<Context>(
          open_device(device), static_cast<npu_priority>(priority), quotas, tasks_);
    } catch (...) {
      clients_.erase(handle);
      throw;
    }
    sd_bus_reply_method_return(call, "t", handle);
  }

  void destroy_context(Call call) { close(read_client(call), call); }

  void create_network(Call call) {
    Context& context = *read_client(call).context;
    const int file = read_argument<int>(call, 'h');
    std::vector<std::string> inputs = read_names(call);
    context.create_network(call, ++last_handle_, file, std::move(inputs), read_names(call));
  }

  void destroy_network(Call call) {
    Target target = read_target(call);
    // The context's thread is to drop the last reference.
    target.network.reset();
    target.context.destroy_network(call, target.handle);
  }

  void query_network(Call call) {
    const auto network = read_target(call).network;
    sd_bus_reply_method_return(call, "uu", network->count(Side::Input),
                               network->count(Side::Output));
  }

  template <Side side>
  void query_tensor(Call call) {
    const auto network = read_target(call, Code::Internal).network;
    const uint32_t index = read_index(call);
    require(index < network->count(side), Code::Internal, "the index is {}, and there are {} {}",
            index, network->count(side), side == Side::Input ? "inputs" : "outputs");
    reply_attributes(call, network->tensor(side, index));
  }

  template <Side side>
  void bind(Call call) {
    const Target target = read_target(call);
    const uint32_t index = read_index(call);
    const int file = read_argument<int>(call, 'h');
    const auto offset = read_argument<uint64_t>(call, 't');
    target.context.defer(
        call, [=, network = target.network] { network->bind(side, index, file, offset); });
  }

  void run(Call call) {
    const Target target = read_target(call);
    const std::chrono::microseconds timeout(read_argument<uint32_t>(call, 'u'));
    const uint64_t ticket = target.network->ticket();
    target.context.defer(call, [=, network = target.network] { network->run(ticket, timeout); });
  }

  void cancel(Call call) {
    read_target(call).network->cancel();
    sd_bus_reply_method_return(call, "");
  }

  void reset_state(Call call) {
    const Target target = read_target(call);
    target.context.defer(call, [network = target.network] { network->reset_state(); });
  }

 private:
  // A context, and the connection that it belongs to.
  struct Client {
    Service* service = nullptr;
    uint64_t handle = 0;
    std::string owner;
    Reference<sd_bus_track, sd_bus_track_unref> track;
    std::unique_ptr<Context> context;
    Reference<sd_bus_message, sd_bus_message_unref> destroying_call;
  };

  struct Target {
    Context& context;
    uint64_t handle;
    std::shared_ptr<Network> network;
  };

  static int on_departure(sd_bus_track*, void* departed) {
    Client& client = *static_cast<Client*>(departed);
    client.service->close(client);
    return 1;
  }

  // `call`, if any, is answered once everything is given back.
  void close(Client& client, Call call = nullptr) {
    if (client.context->closed()) return;
    client.track.reset();
    client.destroying_call.reset(sd_bus_message_ref(call));
    client.context->close([this, handle = client.handle] {
      const auto destroying_call = std::move(clients_.at(handle).destroying_call);
      clients_.erase(handle);
      if (destroying_call) sd_bus_reply_method_return(destroying_call.get(), "");
    });
  }

  // Another connection's context looks like none at all.
  Client& read_client(Call call) {
    const uint64_t handle = read_handle(call);
    const auto found = clients_.find(handle);
    require(found != clients_.end() && found->second.owner == sd_bus_message_get_sender(call) &&
                !found->second.context->closed(),
            Code::NotFound, "this connection has no context {}", handle);
    return found->second;
  }

  Target read_target(Call call, Code if_unknown = Code::NotFound) {
    Context& context = *read_client(call).context;
    const uint64_t handle = read_handle(call);
    Target target{context, handle, context.find(handle)};
    require(target.network != nullptr, if_unknown, "the context has no network {}", handle);
    return target;
  }

  std::vector<std::string> device_names() const {
    return settings_.device.empty() ? Device::list() : std::vector{settings_.device};
  }

  // Each context opens a node for itself, which gives it an address space of its own. The embedded
  // device is shared, because each opening would be a device that knows nothing of the others.
  std::shared_ptr<const Device> open_device(uint32_t id) {
    const std::vector<std::string> names = device_names();
    require(id < names.size(), Code::InvalidArgument, "there is no device {}; ListDevices has {}",
            id, names.size());
    if (names[id] != "embedded") return std::make_shared<Device>(Device::open(names[id]));
    if (embedded_ == nullptr) embedded_ = std::make_shared<Device>(Device::open(names[id]));
    return embedded_;
  }

  Settings settings_;
  std::shared_ptr<const Device> embedded_;
  std::map<uid_t, UserQuotas> users_;
  TaskQueue tasks_;
  std::map<uint64_t, Client> clients_;
  uint64_t last_handle_ = 0;
};

template <void (Service::*method)(Call)>
int dispatch(Call call, void* service, sd_bus_error*) {
  try {
    (static_cast<Service*>(service)->*method)(call);
  } catch (const std::exception&) {
    reply_failure(call, std::current_exception());
  }
  return 1;
}

// The bus's policy decides who may call. `names` has each argument's and each result's.
#define METHOD(name, arguments, results, names, method)                                        \
  SD_BUS_METHOD_WITH_NAMES(name, arguments, names "\0", results, , dispatch<&Service::method>, \
                           SD_BUS_VTABLE_UNPRIVILEGED)

const sd_bus_vtable kMethods[] = {
    SD_BUS_VTABLE_START(0),
    METHOD("ListDevices", "", "as", "names", list_devices),
    METHOD("QueryDevice", "u", "v", "device\0attributes", query_device),
    METHOD("CreateContext", "ui", "t", "device\0priority\0context", create_context),
    METHOD("DestroyContext", "t", "", "context", destroy_context),
    METHOD("CreateNetwork", "thasas", "t", "context\0model\0inputs\0outputs\0network",
           create_network),
    METHOD("DestroyNetwork", "tt", "", "context\0network", destroy_network),
    METHOD("QueryNetwork", "tt", "uu", "context\0network\0inputs\0outputs", query_network),
    METHOD("QueryInput", "tti", "v", "context\0network\0index\0attributes",
           query_tensor<Side::Input>),
    METHOD("QueryOutput", "tti", "v", "context\0network\0index\0attributes",
           query_tensor<Side::Output>),
    METHOD("SetInput", "ttiht", "", "context\0network\0index\0buffer\0offset", bind<Side::Input>),
    METHOD("SetOutput", "ttiht", "", "context\0network\0index\0buffer\0offset", bind<Side::Output>),
    METHOD("Run", "ttu", "", "context\0network\0timeout_us", run),
    METHOD("Cancel", "tt", "", "context\0network", cancel),
    METHOD("ResetState", "tt", "", "context\0network", reset_state),
    SD_BUS_VTABLE_END,
};

int run_task(sd_event_source*, int, uint32_t, void* tasks) {
  static_cast<TaskQueue*>(tasks)->run_one();
  return 0;
}

}  // namespace

void serve(const Settings& settings) {
  sd_event* loop = nullptr;
  check_bus(sd_event_new(&loop), "make an event loop");
  const Reference<sd_event, sd_event_unref> loop_owner(loop);
  // This blocks SIGINT and SIGTERM, so it comes before any thread.
  check_bus(sd_event_set_signal_exit(loop, 1), "watch for signals");
  // A client's file must not end the service by passing a limit on size.
  std::signal(SIGXFSZ, SIG_IGN);

  sd_bus* bus = nullptr;
  check_bus(settings.session_bus ? sd_bus_open_user(&bus) : sd_bus_open_system(&bus),
            settings.session_bus ? "connect to the session bus" : "connect to the system bus");
  const Reference<sd_bus, sd_bus_flush_close_unref> bus_owner(bus);
  Service service(settings);
  check_bus(
      sd_bus_add_object_vtable(bus, nullptr, NPUMGR_OBJECT, NPUMGR_INTERFACE, kMethods, &service));
  const int named = sd_bus_request_name(bus, NPUMGR_BUS_NAME, 0);
  require(named != -EEXIST, Code::Busy, "another service on this bus is " NPUMGR_BUS_NAME);
  require(named != -EACCES, Code::PermissionDenied,
          "the bus does not let this user be " NPUMGR_BUS_NAME "; install " NPUMGR_BUS_NAME
          ".conf and run as its user, or give --session");
  check_bus(named, "take the name " NPUMGR_BUS_NAME);

  check_bus(sd_bus_attach_event(bus, loop, SD_EVENT_PRIORITY_NORMAL));
  check_bus(sd_bus_set_exit_on_disconnect(bus, 1));
  TaskQueue& tasks = service.tasks();
  check_bus(sd_event_add_io(loop, nullptr, tasks.fd(), EPOLLIN, run_task, &tasks));
  const int ending = check_bus(sd_event_loop(loop), "wait for calls");
  require(ending == 0, Code::Io, "the bus has gone away");
}

}  // namespace npu::manager
