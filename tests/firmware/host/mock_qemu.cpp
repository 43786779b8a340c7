// SPDX-License-Identifier: MIT
#include "tests/firmware/host/mock_qemu.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "base/error.h"
#include "firmware/control/shared_field.h"
#include "firmware/host/link.h"
#include "tests/support/child_process.h"

namespace npu::test {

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
