// SPDX-License-Identifier: MIT
#include <CLI/CLI.hpp>

#include "base/error.h"
#include "tools/npu-vm/guest.h"
#include "tools/npu-vm/process.h"

namespace {

void describe_options(CLI::App& app, npu::vm::Options& options) {
  app.option_defaults()->always_capture_default();
  app.add_option("--kernel", options.kernel,
                 "Debian's kernel, one with KASAN and lockdep, one for an arm64 guest, or a folder "
                 "laid out like theirs")
      ->check(CLI::IsMember({"stock", "debug", "arm64"}) | CLI::ExistingDirectory);
  app.add_option("--transport", options.transport,
                 "Run npu-device on the host as a PCI device, or in the guest as a service")
      ->check(CLI::IsMember({"pci", "local"}));
  app.add_option("--devices", options.devices, "Number of devices")->check(CLI::Range(1, 8));
  app.add_option("--cpus", options.cpus, "Number of guest CPUs")->check(CLI::Range(1, 8));
  app.add_option("--memory", options.memory, "Guest RAM")
      ->check(CLI::Range(uint64_t{256} << 20, uint64_t{256} << 30).description(""))
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("SIZE")
      ->default_str("1G");
  app.add_option("--timeout", options.timeout_seconds, "Seconds from boot until the guest is ended")
      ->check(CLI::Range(1, 1'000'000).description(""));
  app.add_option("--module", options.module, "An npu.ko to use instead of building one")
      ->check(CLI::ExistingFile);
  app.add_flag_callback(
      "--no-load", [&options] { options.load = false; },
      "Leave loading $NPU_MODULE, and starting a local service, to the command");
  app.add_flag("--standalone", options.standalone,
               "Share no files, and copy the command and its libraries in; allows suspend");
  app.add_flag("--console", options.show_console, "Show the kernel's messages as they come");
  app.add_option("--append", options.kernel_arguments, "One more argument for the kernel")
      ->allow_extra_args(false)
      ->default_str("");
  app.add_option("--qemu-argument", options.qemu_arguments, "One more argument for QEMU")
      ->allow_extra_args(false)
      ->default_str("");
  app.callback([&options] {
    if (options.arm64() && (options.standalone || options.transport == "local")) {
      throw CLI::ValidationError("--kernel arm64",
                                 "works with neither --standalone nor --transport local");
    }
  });
  app.footer("After --, the command to run. The default is a shell.");
}

}  // namespace

int main(int argc, char** argv) {
  npu::vm::Options options;
  CLI::App app("Runs a command in a guest that has npu.ko and /dev/accel/accel0.", "npu-vm");
  describe_options(app, options);
  // CLI11 would take a word such as [a,b] apart, so it never sees the command.
  char** const separator = std::find(argv, argv + argc, std::string_view("--"));
  if (separator != argv + argc) options.command.assign(separator + 1, argv + argc);
  try {
    app.parse(static_cast<int>(separator - argv), argv);
  } catch (const CLI::ExtrasError& error) {
    npu::print_to(stderr, "{}\nA command goes after --.\n", error.what());
    return 2;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  try {
    return npu::vm::run_guest(options);
  } catch (const npu::vm::Interruption&) {
    npu::vm::release_signals();
  } catch (const std::exception& error) {
    npu::vm::release_signals();
    npu::print_to(stderr, "npu-vm: error: {}\n", error.what());
  }
  return 1;
}
