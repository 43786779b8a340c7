// SPDX-License-Identifier: MIT
#include "tools/npu-vm/channel.h"

#include <sys/socket.h>

#include <array>
#include <climits>

#include "base/error.h"

namespace npu::vm {

Channel::Channel(std::string name) : name_(std::move(name)) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) < 0) {
    fail_errno("cannot make the guest's {} channel", name_);
  }
  ours_ = UniqueFd(ends[0]);
  qemus_ = UniqueFd(ends[1]);
}

void Channel::send(std::string_view text) const {
  if (::send(fd(), text.data(), text.size(), MSG_DONTWAIT) < 0) {
    fail_errno("cannot write to the guest's {} channel", name_);
  }
}

std::vector<std::string> Channel::take_lines() {
  constexpr size_t kLongestLine = 4096;
  std::vector<std::string> lines;
  std::array<char, 1 << 16> bytes;
  const ssize_t size = recv(fd(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  for (ssize_t i = 0; i < size; ++i) {
    if (bytes[i] == '\n') {
      lines.push_back(std::exchange(unfinished_line_, {}));
    } else if (bytes[i] != '\r' && unfinished_line_.size() < kLongestLine) {
      unfinished_line_ += bytes[i];
    }
  }
  return lines;
}

pollfd Relay::wanted() const {
  return pending_.empty() ? pollfd{source_, POLLIN, 0} : pollfd{destination_, POLLOUT, 0};
}

bool Relay::step() {
  if (pending_.empty()) {
    // A pipe that polls writable has room for this much.
    std::array<char, PIPE_BUF> bytes;
    const ssize_t size = read(source_, bytes.data(), bytes.size());
    if (size > 0) {
      pending_.assign(bytes.data(), size);
    } else if (size == 0 || errno != EAGAIN) {
      source_ = -1;
    }
    return source_ >= 0;
  }
  const ssize_t size = write(destination_, pending_.data(), pending_.size());
  if (size < 0 && errno == EAGAIN) return true;
  if (size < 0) fail_errno("cannot write the command's output");
  pending_.erase(0, size);
  delivered_ += size;
  return true;
}

}  // namespace npu::vm
