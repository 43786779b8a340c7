// SPDX-License-Identifier: MIT
#include "tests/firmware/host/mock_qemu.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "base/error.h"
#include "firmware/control/shared_field.h"
#include "firmware/host/link.h"

namespace npu::test {
namespace {

constexpr int kPatienceMs = 30'000;

}  // namespace

void await(const std::function<bool()>& condition) {
  for (int waited = 0; !condition(); ++waited) {
    require(waited < kPatienceMs, Code::Timeout, "the awaited event never came");
    ::usleep(1000);
  }
}

std::string read_text(const std::string& path) {
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  char piece[4096];
  for (ssize_t size = 0; (size = ::read(file.get(), piece, sizeof piece)) > 0;) {
    text.append(piece, size);
  }
  return text;
}

DeviceProcess::DeviceProcess(std::vector<std::string> arguments)
    : output_(::memfd_create("output", MFD_CLOEXEC)) {
  arguments.insert(arguments.begin(), NPU_DEVICE_PROGRAM);
  std::vector<char*> pointers(arguments.size() + 1);
  for (size_t index = 0; index < arguments.size(); ++index) {
    pointers[index] = arguments[index].data();
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output_.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output_.get(), STDERR_FILENO);
  errno = ::posix_spawn(&id_, pointers[0], &actions, nullptr, pointers.data(), environ);
  if (errno != 0) fail_errno("cannot start npu-device");
  ::posix_spawn_file_actions_destroy(&actions);
}

DeviceProcess::~DeviceProcess() {
  if (id_ == 0) return;
  ::kill(id_, SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

pid_t DeviceProcess::worker() const {
  return std::stoi("0" + read_text(fmt::format("/proc/{0}/task/{0}/children", id_)));
}

int DeviceProcess::wait() {
  int status = 0;
  await([&] { return ::waitpid(id_, &status, WNOHANG) == id_; });
  id_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

std::string DeviceProcess::output() const {
  return read_text(fmt::format("/proc/self/fd/{}", output_.get()));
}

MockQemu::MockQemu(const std::string& socket)
    : socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  await([&] { return ::access(socket.c_str(), F_OK) == 0; });
  sockaddr_un address{.sun_family = AF_UNIX};
  socket.copy(address.sun_path, sizeof address.sun_path - 1);
  if (::connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    fail_errno("cannot connect to npu-device");
  }
  const auto expect = [](bool holds, const char* what) {
    require(holds, Code::Internal, "the greeting lacks {}", what);
  };
  int64_t value = 0;
  int64_t own_id = 0;
  expect(!receive(value) && value == 0, "version 0");
  expect(!receive(own_id) && own_id >= 0, "the client's id");
  shared_file_ = receive(value);
  expect(shared_file_ && value == -1, "the shared memory");
  shared_ = Mapping(NPU_SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, shared_file_.get());
  for (UniqueFd& doorbell : doorbells_) {
    doorbell = receive(value);
    expect(doorbell && value == control().doorbell_peer && value != own_id, "a doorbell");
  }
  for (UniqueFd& interrupt : interrupts_) {
    interrupt = receive(value);
    expect(interrupt && value == own_id, "an interrupt");
  }
}

void MockQemu::ring(int doorbell) const {
  signal_event(doorbells_[doorbell].get());
}

void MockQemu::await_interrupt() const {
  pollfd interrupt{.fd = interrupts_[0].get(), .events = POLLIN};
  require(::poll(&interrupt, 1, kPatienceMs) == 1, Code::Timeout, "no interrupt came");
  clear_event(interrupt.fd);
}

void MockQemu::request(uint32_t generation) const {
  store_shared(control().request, generation);
  ring(NPU_DOORBELL_SUPERVISOR);
  while (load_shared(control().acknowledged) != generation) await_interrupt();
}

UniqueFd MockQemu::receive(int64_t& value) const {
  iovec data{&value, sizeof value};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  if (::recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC) != sizeof value) {
    fail_errno("npu-device's greeting is cut short");
  }
  int descriptor = -1;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message)) {
    std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
  }
  return UniqueFd(descriptor);
}

}  // namespace npu::test
