// SPDX-License-Identifier: MIT
#include "tools/npu-vm/guest.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <sstream>

#include "base/error.h"
#include "tools/npu-vm/console.h"
#include "tools/npu-vm/machine.h"

namespace npu::vm {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

// While it lives, every key goes to the guest, Ctrl-C included.
class RawTerminal {
 public:
  RawTerminal() {
    tcgetattr(STDIN_FILENO, &saved_);
    termios raw = saved_;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  }
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal() { tcsetattr(STDIN_FILENO, TCSANOW, &saved_); }

 private:
  termios saved_{};
};

Boot prepare(const Options& options) {
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  const fs::path share = programs.parent_path() / "share/npu";
  const std::string script = share / "scripts/kernel";

  const bool named = options.kernel == "stock" || options.kernel == "debug" || options.arm64();
  const std::string kernel = named ? first_line(run_script({script, options.kernel}))
                                   : fs::canonical(options.kernel).string();
  require(fs::exists(kernel + "/vmlinuz"), Code::NotFound,
          "{} has no vmlinuz: a kernel's folder holds vmlinuz, lib/modules and build", kernel);
  const std::string module = options.module.empty()
                                 ? first_line(run_script({script, "module", kernel}))
                                 : fs::canonical(options.module).string();

  const bool terminal =
      options.command.empty() && isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
  winsize window{};
  if (terminal) ioctl(STDIN_FILENO, TIOCGWINSZ, &window);

  Arguments command{share / "guest/make-initramfs",
                    "kernel=" + kernel,
                    "module=" + module,
                    "programs=" + programs.string(),
                    "transport=" + options.transport,
                    formatted("devices={}", options.devices),
                    formatted("load={}", options.load),
                    formatted("standalone={}", options.standalone),
                    formatted("arm64={}", options.arm64()),
                    formatted("terminal={}", terminal),
                    formatted("rows={}", window.ws_row),
                    formatted("columns={}", window.ws_col),
                    "--"};
  command.insert(command.end(), options.command.begin(), options.command.end());
  return {.kernel_image = kernel + "/vmlinuz",
          .initramfs = run_script(command),
          .device_program = programs / "npu-device",
          .folder = fs::current_path(),
          .terminal = terminal};
}

// Serves a running guest until it has reported the command's end.
class Session {
 public:
  Session(const Options& options, const Boot& boot)
      : options_(options),
        machine_(options, boot),
        input_(STDIN_FILENO, (boot.terminal ? machine_.output : machine_.input).fd()),
        output_(machine_.output.fd(), STDOUT_FILENO),
        errors_(machine_.errors.fd(), STDERR_FILENO) {
    if (boot.terminal) {
      raw_terminal_.emplace();
    } else if (isatty(STDIN_FILENO) != 0) {
      // Reading the terminal would stop us in the background, and take what is typed ahead.
      input_ = Relay(-1, -1);
      end_input();
    }
  }

  int run() {
    const auto deadline = Clock::now() + std::chrono::seconds(options_.timeout_seconds);
    while (failure_.empty() && !finished()) serve_until(deadline);
    raw_terminal_.reset();
    read_console();
    if (!console_.complaint().empty()) {
      failure_ = "the guest's kernel complained: " + console_.complaint();
    }
    if (failure_.empty()) return end_->status;
    if (!options_.show_console) {
      for (const std::string& line : console_.lines()) print_to(stderr, "{}\n", line);
    }
    fail(Code::Io, "{}", failure_);
  }

 private:
  struct End {
    int status = 0;
    uint64_t output_size = 0;
    uint64_t errors_size = 0;
  };

  bool finished() const {
    return end_ && output_.delivered() >= end_->output_size &&
           errors_.delivered() >= end_->errors_size;
  }

  void serve_until(Clock::time_point deadline) {
    enum { Input, Output, Errors, Messages, Control, Events, Qemu };
    std::vector<pollfd> watched{input_.wanted(),
                                output_.wanted(),
                                errors_.wanted(),
                                {machine_.console.fd(), POLLIN, 0},
                                {machine_.control.fd(), POLLIN, 0},
                                {machine_.events_fd(), POLLIN, 0},
                                {machine_.ended_fd(), POLLIN, 0}};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) {
      failure_ = formatted("the guest passed its time limit of {} s; --timeout sets it",
                           options_.timeout_seconds);
      return;
    }
    poll_interruptibly(watched, static_cast<int>(left));

    const auto ready = [&](int index) { return watched[index].revents != 0; };
    if (ready(Input) && !input_.step()) end_input();
    if (ready(Output)) output_.step();
    if (ready(Errors)) errors_.step();
    if (ready(Messages)) read_console();
    if (ready(Control)) {
      for (const std::string& line : machine_.control.take_lines()) obey(line);
    }
    if (ready(Events)) machine_.handle_events();
    if (ready(Qemu) && !ready(Output) && !ready(Errors) && !ready(Messages)) {
      failure_ = "the guest ended before its command did";
    }
  }

  void end_input() const { shutdown(machine_.input.fd(), SHUT_WR); }

  void read_console() {
    for (const std::string& line : machine_.console.take_lines()) {
      console_.add(line);
      if (options_.show_console) print_to(stderr, "{}{}", line, raw_terminal_ ? "\r\n" : "\n");
    }
  }

  // The lines come from guest/init and guest/npu-vm-control.
  void obey(const std::string& line) {
    std::istringstream words(line);
    std::string verb;
    words >> verb;
    if (verb == "exit") {
      End& end = end_.emplace();
      words >> end.status >> end.output_size >> end.errors_size;
    } else if (verb == "error") {
      std::getline(words >> std::ws, failure_);
    } else {
      machine_.control.send(act_on_device(verb, words) + "\n");
    }
  }

  std::string act_on_device(const std::string& action, std::istream& words) {
    std::string target;
    int number = -1;
    if (!(words >> target >> number) || number < 0 || number >= options_.pci_devices()) {
      return "there is no such device";
    }
    if (action == "unplug") {
      machine_.unplug(number);
      return "ok";
    }
    const int signal = action == "KILL" ? SIGKILL : action == "STOP" ? SIGSTOP : SIGCONT;
    if (machine_.signal_device(number, signal, target == "device")) return "ok";
    return formatted("device {} has no worker process", number);
  }

  const Options& options_;
  Machine machine_;
  Relay input_;
  Relay output_;
  Relay errors_;
  Console console_;
  std::optional<RawTerminal> raw_terminal_;
  std::optional<End> end_;
  std::string failure_;
};

}  // namespace

int run_guest(const Options& options) {
  return Session(options, prepare(options)).run();
}

}  // namespace npu::vm
