// SPDX-License-Identifier: MIT
#include "firmware/qemu/machine.h"

#include <npu_device.h>

#include "base/error.h"

namespace npu {
namespace {

constexpr uint64_t kMebibyte = uint64_t{1} << 20;
// q35 splits RAM of at least this size, to leave room for PCI below 4 GiB.
constexpr uint64_t kSplitSize = 0xb0000000;
constexpr uint64_t kLowSize = uint64_t{2} << 30;
constexpr uint64_t kHighAddress = uint64_t{4} << 30;
constexpr uint64_t kVirtAddress = uint64_t{1} << 30;

void check_ram_size(uint64_t size) {
  require(size > 0 && size % kMebibyte == 0, Code::InvalidArgument,
          "the guest's RAM is {} bytes; give a whole number of MiB, such as 2G", size);
}

}  // namespace

std::vector<RamRegion> board_ram_table(Board board, uint64_t ram_size) {
  check_ram_size(ram_size);
  if (board == Board::Virt) return {{kVirtAddress, 0, ram_size}};
  if (ram_size < kSplitSize) return {{0, 0, ram_size}};
  return {{0, 0, kLowSize}, {kHighAddress, kLowSize, ram_size - kLowSize}};
}

std::vector<std::string> board_arguments(Board board, std::string_view ram_file,
                                         uint64_t ram_size) {
  check_ram_size(ram_size);
  const std::string size = formatted("{}M", ram_size / kMebibyte);
  const std::string backend = formatted("memory-backend-file,id=ram,share=on,size={},mem-path={}",
                                        size, escape_qemu_value(ram_file));
  const std::string machine =
      formatted("{},memory-backend=ram", board == Board::Virt ? "virt" : "q35");
  return {"-machine", machine, "-m", size, "-object", backend};
}

std::vector<std::string> qemu_device_arguments(std::string_view socket, int index) {
  return {
      "-chardev",
      formatted("socket,id=npu{}-socket,path={}", index, escape_qemu_value(socket)),
      "-device",
      formatted("pcie-root-port,id=npu{}-port,chassis={}", index, index + 1),
      "-device",
      formatted("ivshmem-doorbell,id=npu{0},bus=npu{0}-port,chardev=npu{0}-socket,vectors={1}",
                index, NPU_DOORBELL_COUNT),
      // ivshmem tells its peers nothing of a reset, so jobs would go on writing to the next boot's
      // RAM.
      "-no-reboot",
  };
}

std::string escape_qemu_value(std::string_view value) {
  std::string escaped;
  for (const char character : value) escaped.append(character == ',' ? 2 : 1, character);
  return escaped;
}

}  // namespace npu
