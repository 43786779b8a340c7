// SPDX-License-Identifier: MIT
#include <CLI/CLI.hpp>

#include "base/error.h"
#include "tools/npu-ioctl/client.h"

namespace {

using npu::ioctl_tool::Client;
using npu::ioctl_tool::Step;
using Action = void (Client::*)(const Step&);

// Collects the steps, in order, so that none runs before the whole line is known to be good.
class Script {
 public:
  explicit Script(CLI::App& app) : app_(app) {
    const CLI::Validator size = CLI::AsSizeValue(false).description("");

    add("query", &Client::query, "Show the device, the limits, or this file's usage")
        ->add_option("what", step_.kind)
        ->check(CLI::IsMember({"device", "limits", "usage"}));

    CLI::App* create = add("bo-create", &Client::create_buffer, "Create a buffer");
    create->add_option("size", step_.size, "Such as 4096 or 2M")->required()->transform(size);
    create->add_flag("--read-only", step_.read_only, "The device may not write it");
    add("bo-info", &Client::describe_buffer, "Show a buffer")->add_option("--buffer", step_.buffer);
    add("bo-close", &Client::close_buffer, "Close a buffer")->add_option("--buffer", step_.buffer);

    add("queue-create", &Client::create_queue, "Create a queue")
        ->add_option("priority", step_.kind)
        ->check(CLI::IsMember({"low", "normal", "high"}));
    add_on_queue("queue-state", &Client::describe_queue, "Show a queue");
    add_on_queue("queue-destroy", &Client::destroy_queue, "Destroy a queue");

    CLI::App* load = add_on_queue("program-load", &Client::load_program, "Load a .npu file");
    load->add_option("file", step_.file)->required();
    load->add_option("--memory", step_.memory, "Device memory to reserve; 64M by default")
        ->transform(size);
    add("program-unload", &Client::unload_program, "Unload a program")
        ->add_option("--program", step_.program);

    describe_submit(*add_on_queue("submit", &Client::submit, "Submit a job"));
    CLI::App* wait = add_on_queue("wait", &Client::wait, "Wait for a job, and show its result");
    wait->add_option("--sequence", step_.sequence);
    wait->add_option("--ms", step_.wait_ms, "Give up after so many milliseconds");
    add_on_queue("cancel", &Client::cancel, "Cancel a job")
        ->add_option("--sequence", step_.sequence);

    add("ping", &Client::ping, "Ring the doorbell, and wait for the interrupt");
    add("round-trip", &Client::measure_round_trips, "Time pings, and empty jobs")
        ->add_option("--count", step_.count, "How many of each; 1000 by default")
        ->check(CLI::Range(1, 10'000'000).description(""));
  }

  void run(Client& client) const {
    if (steps_.empty()) client.query({});
    for (const auto& [action, step] : steps_) (client.*action)(step);
  }

 private:
  CLI::App* add(const char* name, Action action, const char* help) {
    return app_.add_subcommand(name, help)->immediate_callback()->callback([this, action] {
      steps_.emplace_back(action, std::exchange(step_, {}));
    });
  }

  CLI::App* add_on_queue(const char* name, Action action, const char* help) {
    CLI::App* command = add(name, action, help);
    command->add_option("--queue", step_.queue);
    return command;
  }

  void describe_submit(CLI::App& submit) {
    submit.add_option("type", step_.kind)->required()->check(CLI::IsMember({"nop", "copy", "run"}));
    submit.add_option("--read", step_.reads, "Buffers to read: the first ranges");
    submit.add_option("--write", step_.writes, "Buffers to write: the other ranges");
    submit.add_option("--program", step_.program);
    submit.add_option("--arguments", step_.file, "A file with the arguments of a run");
    submit.add_option("--busy-us", step_.busy_us, "Execution time of a nop");
    submit.add_option("--timeout-us", step_.timeout_us, "Execution time allowed");
  }

  CLI::App& app_;
  Step step_;
  std::vector<std::pair<Action, Step>> steps_;
};

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Makes ioctls of npu.ko, one for each step, on one open file.", "npu-ioctl");
  std::string node = "/dev/accel/accel0";
  app.add_option("--device", node, "The device's node")
      ->envname("NPU_DEVICE")
      ->capture_default_str();
  Script script(app);
  app.footer("Steps may be chained and repeated. An id that is left out means the newest.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  try {
    Client client(node);
    script.run(client);
    return 0;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    npu::print_to(stderr, "npu-ioctl: error: {}\n", error.what());
    return 1;
  }
}
