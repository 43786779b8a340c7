// SPDX-License-Identifier: MIT
#include "tools/npu-vm/machine.h"

#include <fcntl.h>

#include <chrono>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "firmware/qemu/machine.h"

namespace npu::vm {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kStartLimit{120};

// A folder for the devices' sockets that only we can enter, needed until QEMU has connected.
class SocketFolder {
 public:
  SocketFolder() : path_(fs::temp_directory_path() / "npu-vm-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) fail_errno("cannot make the folder {}", path_);
    fd_ = UniqueFd(open(path_.c_str(), O_PATH | O_CLOEXEC));
  }
  SocketFolder(const SocketFolder&) = delete;
  SocketFolder& operator=(const SocketFolder&) = delete;
  ~SocketFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const UniqueFd& fd() const { return fd_; }
  // Short enough for a socket's address, however long TMPDIR is.
  std::string socket(int number) const { return formatted("{}/{}", inherited_path(fd_), number); }

 private:
  std::string path_;
  UniqueFd fd_;
};

void append(Arguments& command, const Arguments& more) {
  command.insert(command.end(), more.begin(), more.end());
}

template <class Condition>
void wait_for_start(const Process& process, const char* name, Condition started) {
  const auto deadline = std::chrono::steady_clock::now() + kStartLimit;
  std::vector<pollfd> watched{{process.ended_fd(), POLLIN, 0}};
  while (!started()) {
    poll_interruptibly(watched, 5);
    require(watched[0].revents == 0 && std::chrono::steady_clock::now() < deadline, Code::Io,
            "{} did not start", name);
  }
}

// /dev/kvm can exist on a CPU that cannot virtualise, and a guest then hangs.
bool can_use_kvm(const Options& options) {
  if (options.arm64()) return false;
  std::ifstream cpus("/proc/cpuinfo");
  for (std::string word; cpus >> word;) {
    if (word == "vmx" || word == "svm") return access("/dev/kvm", R_OK | W_OK) == 0;
  }
  return false;
}

Arguments cpu_arguments(const Options& options) {
  const bool kvm = can_use_kvm(options);
  // Five levels of page tables, pointer authentication and SVE only slow emulation down.
  const char* emulated = options.arm64() ? "cortex-a76" : "max,la57=off";
  // Where it can have but one CPU, QEMU drops the guest's barriers, which the device relies on.
  return {"-accel", kvm ? "kvm" : "tcg",
          "-cpu",   kvm ? "host" : emulated,
          "-smp",   formatted("{},maxcpus={}", options.cpus, std::max(options.cpus, 2))};
}

std::string kernel_command_line(const Options& options) {
  // A busy host would set off the checks on timers and stalls. A real stall meets the time limit.
  std::string line =
      "printk.time=1 panic=-1 oops=panic mitigations=off kunit.enable=0 "
      "nosoftlockup rcupdate.rcu_cpu_stall_suppress=1";
  line += options.arm64() ? " console=ttyAMA0" : " console=ttyS0 no_timer_check tsc=nowatchdog";
  // An emulator translates a program again for each address that it is loaded at.
  if (!can_use_kvm(options)) line += " norandmaps";
  // ACPI's interpreter is very slow under KASAN, and only suspend and unplugging need these parts.
  if (options.kernel == "debug" && !options.standalone) line += " acpi=noirq pnpacpi=off";
  if (!options.show_console) line += " loglevel=5";
  for (const std::string& argument : options.kernel_arguments) line += " " + argument;
  return line;
}

Arguments share_arguments(const char* tag, const std::string& folder, bool writable) {
  return {"-virtfs",
          formatted("local,mount_tag={},path={},readonly={},security_model=none,multidevs=remap",
                    tag, escape_qemu_value(folder), writable ? "off" : "on")};
}

Arguments port_arguments(const char* kind, const Channel& channel) {
  return {"-device", formatted("{0},chardev={1},name={1}", kind, channel.name())};
}

}  // namespace

Machine::Machine(const Options& options, const Boot& boot) {
  if (ftruncate(ram_.get(), static_cast<off_t>(options.memory)) < 0) {
    fail_errno("cannot give the guest {} bytes of RAM", options.memory);
  }
  const SocketFolder sockets;
  Process::Setup setup{.inherited = {ram_.get(), boot.initramfs.get(), sockets.fd().get()}};

  // Without its default devices, the guest has no network.
  Arguments command{options.arm64() ? "qemu-system-aarch64" : "qemu-system-x86_64", "-nodefaults",
                    "-no-user-config", "-no-reboot"};
  append(command, {"-display", "none", "-kernel", boot.kernel_image});
  append(command, {"-initrd", inherited_path(boot.initramfs)});
  append(command, {"-append", kernel_command_line(options)});
  append(command, board_arguments(options.arm64() ? Board::Virt : Board::Q35, inherited_path(ram_),
                                  options.memory));
  append(command, cpu_arguments(options));

  for (const Channel* channel : {&input, &output, &errors, &console, &control, &monitor_}) {
    append(command,
           {"-chardev", formatted("socket,id={},fd={}", channel->name(), channel->qemu_fd())});
    setup.inherited.push_back(channel->qemu_fd());
  }
  append(command, {"-serial", "chardev:console", "-mon", "chardev=monitor,mode=control"});
  append(command, {"-device", "virtio-serial-pci,max_ports=5"});
  append(command, port_arguments(boot.terminal ? "virtconsole" : "virtserialport", output));
  for (const Channel* channel : {&input, &errors, &control}) {
    append(command, port_arguments("virtserialport", *channel));
  }
  if (!options.standalone) {
    append(command, share_arguments("root", "/", false));
    append(command, share_arguments("folder", boot.folder, true));
  }
  for (int number = 0; number < options.pci_devices(); ++number) {
    start_device(options, boot, sockets.fd(), sockets.socket(number));
    append(command, qemu_device_arguments(sockets.socket(number), number));
  }
  append(command, options.qemu_arguments);

  qemu_.emplace(command, setup);
  // QEMU greets its monitor only after it has connected to the devices.
  wait_for_start(*qemu_, "QEMU", [this] { return !monitor_.take_lines().empty(); });
  monitor_.send(R"({"execute": "qmp_capabilities"})");
}

void Machine::start_device(const Options& options, const Boot& boot, const UniqueFd& socket_folder,
                           const std::string& socket) {
  const Process& device = devices_.emplace_back(
      Arguments{boot.device_program, "--socket", socket, "--ram-file", inherited_path(ram_),
                "--ram-size", std::to_string(options.memory), "--machine",
                options.arm64() ? "virt" : "q35"},
      Process::Setup{.inherited = {ram_.get(), socket_folder.get()}});
  wait_for_start(device, "npu-device", [&] { return fs::exists(socket); });
}

void Machine::handle_events() {
  for (const std::string& event : monitor_.take_lines()) {
    if (!event.contains(R"("SUSPEND")")) continue;
    monitor_.send(R"({"execute": "system_wakeup"})");
  }
}

void Machine::unplug(int number) const {
  monitor_.send(
      formatted(R"({{"execute": "device_del", "arguments": {{"id": "npu{}"}}}})", number));
}

bool Machine::signal_device(int number, int signal, bool with_supervisor) const {
  const Process& supervisor = devices_[number];
  std::vector<pid_t> targets = supervisor.children();
  // The supervisor is first, so that it cannot react to what befalls its worker.
  if (with_supervisor) targets.insert(targets.begin(), supervisor.id());
  for (const pid_t target : targets) kill(target, signal);
  return !targets.empty();
}

}  // namespace npu::vm
