// SPDX-License-Identifier: MIT
#include <cstdio>
#include <tuple>

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "firmware/host/local_link.h"
#include "firmware/host/pci_link.h"
#include "firmware/host/sandbox.h"
#include "firmware/host/supervisor.h"

namespace npu {
namespace {

constexpr int kWrongCall = 2;

struct Options {
  std::string socket;
  std::string ram_file;
  uint64_t ram_size = 0;
  std::string machine = "q35";
  std::vector<std::tuple<uint64_t, uint64_t, uint64_t>> ram_regions;
  int index = 0;
  bool print_arguments = false;
  bool print_table = false;
  bool local = false;
  std::string user;
  int threads = 0;
  int64_t memory = 0;
  int poll_us = 50;

  Board board() const { return machine == "virt" ? Board::Virt : Board::Q35; }
};

void declare_options(CLI::App& app, Options& options) {
  const auto size = CLI::AsSizeValue(false).description("");
  auto* socket = app.add_option("--socket", options.socket, "Listen here for QEMU");
  auto* ram_file =
      app.add_option("--ram-file", options.ram_file, "The file behind the guest's RAM");
  auto* ram_size = app.add_option("--ram-size", options.ram_size, "The guest's RAM, such as 4G")
                       ->transform(size)
                       ->type_name("SIZE");
  app.add_option("--machine", options.machine, "QEMU's machine: q35 for x86-64, virt for arm64")
      ->check(CLI::IsMember({"q35", "virt"}))
      ->capture_default_str()
      ->needs(ram_size);
  app.add_option("--ram-region", options.ram_regions, "For other machines: one region of RAM")
      ->type_name("ADDRESS:OFFSET:BYTES")
      ->delimiter(':')
      ->excludes(ram_size)
      ->needs(socket);
  app.add_flag("--print-qemu-arguments", options.print_arguments,
               "Print QEMU's arguments, one a line, and exit")
      ->needs(socket);
  app.add_option("--index", options.index, "Which of a guest's devices to print arguments for")
      ->check(CLI::Range(0, 254).description(""));
  app.add_flag("--print-ram-table", options.print_table, "Print the regions of RAM, and exit");
  socket->needs(ram_file);

  auto* local = app.add_flag("--local", options.local, "Serve this machine's npu.ko")
                    ->excludes(socket, ram_file, ram_size);
  app.add_option("--user", options.user, "Whom --local runs as (default: nobody)")->needs(local);

  app.add_option("--threads", options.threads, "Cores that one job may use (default: all)")
      ->check(CLI::Range(1, 1024).description(""));
  app.add_option("--memory", options.memory, "Device memory (default: half of RAM, at most 16G)")
      ->transform(size)
      ->check(CLI::Range(int64_t{1} << 20, int64_t{1} << 40).description(""))
      ->type_name("SIZE");
  app.add_option("--poll-us", options.poll_us, "How long to watch for more work before sleeping")
      ->check(CLI::Range(0, 1'000'000).description(""))
      ->capture_default_str();

  app.callback([&options] {
    if (!options.local && options.socket.empty() && !options.print_table) {
      throw CLI::RequiredError("--socket or --local");
    }
    if (options.ram_size == 0 && options.ram_regions.empty() &&
        (!options.local || options.print_table)) {
      throw CLI::RequiredError("--ram-size or --ram-region");
    }
  });
}

std::vector<RamRegion> ram_table(const Options& options) {
  if (options.ram_regions.empty()) return board_ram_table(options.board(), options.ram_size);
  std::vector<RamRegion> table;
  table.reserve(options.ram_regions.size());
  for (const auto& [address, offset, size] : options.ram_regions) {
    table.push_back({address, offset, size});
  }
  return table;
}

void print_arguments(const Options& options) {
  const auto print = [](const std::vector<std::string>& arguments) {
    for (const std::string& argument : arguments) std::puts(argument.c_str());
  };
  if (options.index == 0 && options.ram_regions.empty()) {
    print(board_arguments(options.board(), options.ram_file, options.ram_size));
  }
  print(qemu_device_arguments(options.socket, options.index));
}

void print_table(const Options& options) {
  for (const auto& [address, offset, size] : ram_table(options)) {
    print_to(stdout, "{:#x}:{:#x}:{:#x}\n", address, offset, size);
  }
}

WorkerSettings worker_settings(const Options& options) {
  WorkerSettings settings{.device = describe_device()};
  settings.rates = peak_rates(settings.device.isa);
  // On a single core, watching would only keep the client from submitting.
  if (settings.device.cores > 1) settings.poll_ns = int64_t{options.poll_us} * 1000;
  if (options.threads > 0) settings.device.cores = options.threads;
  if (options.memory > 0) settings.device.memory_bytes = options.memory;
  return settings;
}

void run(const Options& options) {
  if (options.print_arguments) print_arguments(options);
  if (options.print_table) print_table(options);
  if (options.print_arguments || options.print_table) return;

  const WorkerSettings settings = worker_settings(options);
  const std::unique_ptr<Link> link =
      options.local ? open_local_link()
                    : open_pci_link(options.socket, options.ram_file, ram_table(options));
  if (options.local) change_user(options.user);
  supervise(*link, settings);
}

}  // namespace
}  // namespace npu

int main(int count, char** arguments) {
  CLI::App app("A software NPU: a PCI device for QEMU, or a local service for npu.ko.",
               "npu-device");
  npu::Options options;
  try {
    npu::declare_options(app, options);
    app.parse(count, arguments);
    npu::run(options);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : npu::kWrongCall;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "npu-device: error: %s\n", error.what());
    return 1;
  }
}
