// SPDX-License-Identifier: MIT
#include "firmware/host/pci_link.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/error.h"

namespace npu {
namespace {

// From QEMU's ivshmem specification.
constexpr int64_t kProtocolVersion = 0;
constexpr int64_t kSharedMemoryMessage = -1;
constexpr int64_t kGuestPeer = 0;
constexpr int64_t kDevicePeer = 1;

// The name of a file that this process made.
class OwnedPath {
 public:
  explicit OwnedPath(std::string path) : path_(std::move(path)) {}
  OwnedPath(const OwnedPath&) = delete;
  ~OwnedPath() { ::unlink(path_.c_str()); }

 private:
  std::string path_;
};

// The bytes of the RAM file that the regions need.
uint64_t check_regions(const std::vector<RamRegion>& regions) {
  const uint64_t page = ::sysconf(_SC_PAGESIZE);
  uint64_t file_size = 0;
  for (const auto& [address, offset, size] : regions) {
    require(size > 0 && (address | offset | size) % page == 0 &&
                std::max({address, offset, size}) <= INT64_MAX / 2,
            Code::InvalidArgument,
            "the RAM region {:#x}:{:#x}:{:#x} is not usable; give whole pages of {} bytes", address,
            offset, size, page);
    file_size = std::max(file_size, offset + size);
  }
  return file_size;
}

UniqueFd make_shared_memory() {
  UniqueFd memory(::memfd_create("npu-shared", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // With its size sealed, no access to the control page can raise SIGBUS.
  if (!memory || ::ftruncate(memory.get(), NPU_SHARED_SIZE) != 0 ||
      ::fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    fail_errno("cannot make the device's shared memory");
  }
  return memory;
}

void send_message(int socket, int64_t value, int descriptor = -1) {
  uint64_t little_endian = htole64(value);
  iovec data{&little_endian, sizeof little_endian};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptor)]{};
  if (descriptor >= 0) {
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof descriptor);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  }
  if (::sendmsg(socket, &message, MSG_NOSIGNAL) != sizeof value) fail_errno("cannot greet QEMU");
}

class PciLink final : public Link {
 public:
  PciLink(std::string socket, const std::string& ram_file, const std::vector<RamRegion>& regions)
      : socket_(std::move(socket)) {
    open_ram(ram_file, check_regions(regions));
    wiring_.regions = regions;
    wiring_.shared_memory = make_shared_memory();
    wiring_.doorbell_peer = kDevicePeer;
  }

  void publish() override {
    // A bound socket refuses connections until it listens, so it gets its real name after that.
    const std::string draft = socket_ + "~";
    sockaddr_un address{.sun_family = AF_UNIX};
    require(draft.size() < sizeof address.sun_path, Code::InvalidArgument,
            "the socket's path has {} characters; choose one of at most {}", socket_.size(),
            sizeof address.sun_path - 2);
    draft.copy(address.sun_path, draft.size());
    listener_ = UniqueFd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    // bind() gives the file the socket's own mode.
    if (!listener_ || ::fchmod(listener_.get(), S_IRUSR | S_IWUSR) != 0 ||
        ::bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
      fail_errno("cannot make the socket '{}'", draft);
    }
    const OwnedPath draft_path(draft);
    if (::listen(listener_.get(), 1) != 0 || ::link(draft.c_str(), socket_.c_str()) != 0) {
      require(errno != EEXIST, Code::Busy,
              "'{}' exists already; choose another path, or remove it if no npu-device uses it",
              socket_);
      fail_errno("cannot listen on '{}'", socket_);
    }
    socket_path_.emplace(socket_);
  }

  int event_source() const override { return qemu_ ? qemu_.get() : listener_.get(); }

  bool handle_event() override {
    // QEMU never writes to the socket, so this is its end.
    if (qemu_) return false;
    qemu_ = UniqueFd(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!qemu_) fail_errno("cannot accept QEMU's connection");
    socket_path_.reset();
    listener_ = {};
    greet();
    return true;
  }

 private:
  void open_ram(const std::string& path, uint64_t size) {
    UniqueFd file(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR));
    if (file) {
      ram_path_.emplace(path);
      if (::ftruncate(file.get(), size) != 0) fail_errno("cannot size the RAM file '{}'", path);
    } else if (errno == EEXIST) {
      file = UniqueFd(::open(path.c_str(), O_RDWR | O_CLOEXEC));
    }
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) {
      fail_errno("cannot open the RAM file '{}'", path);
    }
    require(static_cast<uint64_t>(status.st_size) >= size, Code::InvalidArgument,
            "the RAM file '{}' has {} bytes, and the guest's RAM takes {}; resize or remove it",
            path, status.st_size, size);
    // A file without a name, such as a memfd, cannot be reached by another user whatever its mode.
    const bool closed = (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 || status.st_nlink == 0;
    require(closed && status.st_uid == ::geteuid(), Code::PermissionDenied,
            "other users can reach the RAM file '{}'; make it your own, with mode 600", path);
    wiring_.system_memory = std::move(file);
  }

  void greet() const {
    const int socket = qemu_.get();
    send_message(socket, kProtocolVersion);
    send_message(socket, kGuestPeer);
    send_message(socket, kSharedMemoryMessage, wiring_.shared_memory.get());
    for (const UniqueFd& doorbell : wiring_.doorbells) {
      send_message(socket, kDevicePeer, doorbell.get());
    }
    // Every peer has the same number of vectors, and the device raises only the guest's first.
    send_message(socket, kGuestPeer, wiring_.interrupt.get());
    for (int vector = 1; vector < NPU_DOORBELL_COUNT; ++vector) {
      send_message(socket, kGuestPeer, make_event().get());
    }
  }

  std::string socket_;
  std::optional<OwnedPath> ram_path_;
  std::optional<OwnedPath> socket_path_;
  UniqueFd listener_;
  UniqueFd qemu_;
};

}  // namespace

std::unique_ptr<Link> open_pci_link(const std::string& socket, const std::string& ram_file,
                                    const std::vector<RamRegion>& regions) {
  return std::make_unique<PciLink>(socket, ram_file, regions);
}

}  // namespace npu
