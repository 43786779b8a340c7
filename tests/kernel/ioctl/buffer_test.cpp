// SPDX-License-Identifier: MIT
// Buffers: creation, mapping, accounting, and sharing as dma-bufs.
#include <linux/dma-heap.h>
#include <linux/udmabuf.h>
#include <linux/videodev2.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "tests/kernel/ioctl/fixture.h"

namespace npu::test {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

int map_error(int fd, uint64_t size, int protection, int flags, uint64_t offset) {
  void* address = mmap(nullptr, size, protection, flags, fd, static_cast<off_t>(offset));
  if (address == MAP_FAILED) return errno;
  munmap(address, size);
  return 0;
}

class Buffers : public IoctlTest {
 protected:
  int create_error(uint64_t size, uint32_t flags = 0) const {
    return error(DRM_IOCTL_NPU_BO_CREATE, drm_npu_bo_create{size, flags});
  }
};

TEST_F(Buffers, AreRoundedUpToWholePages) {
  EXPECT_EQ(client.create_buffer(1).size, kPage);
  EXPECT_EQ(client.create_buffer(kPage).size, kPage);
  EXPECT_EQ(client.create_buffer(kPage + 1).size, 2 * kPage);
}

TEST_F(Buffers, InfoRepeatsWhatCreationSaid) {
  const Buffer buffer = client.create_buffer(2 * kPage, DRM_NPU_BO_READ_ONLY);
  const auto info = call(client.fd(), DRM_IOCTL_NPU_BO_INFO, drm_npu_bo_info{buffer.handle});
  EXPECT_EQ(info.size, buffer.size);
  EXPECT_EQ(info.flags, uint32_t{DRM_NPU_BO_READ_ONLY});
  EXPECT_EQ(info.mmap_offset, buffer.mmap_offset);
}

TEST_F(Buffers, InfoRefusesHandlesThatNameNothing) {
  const uint32_t closed = client.create_buffer().handle;
  client.close_buffer(closed);
  for (const uint32_t handle : {0U, closed, kUnknownId, UINT32_MAX}) {
    EXPECT_EQ(error(DRM_IOCTL_NPU_BO_INFO, drm_npu_bo_info{handle}), ENOENT) << handle;
  }
}

TEST_F(Buffers, RefuseSizeZero) {
  EXPECT_EQ(create_error(0), EINVAL);
}

TEST_F(Buffers, RefuseUnknownFlags) {
  for (int bit = 1; bit < 32; ++bit) EXPECT_EQ(create_error(kPage, 1U << bit), EINVAL) << bit;
}

TEST_F(Buffers, RefuseSizesThatWrapOrPassTheLimit) {
  for (const uint64_t size : {uint64_t{limits.buffer_bytes} + 1, uint64_t{1} << 63,
                              UINT64_MAX - kPage + 1, UINT64_MAX - kPage + 2, UINT64_MAX}) {
    EXPECT_EQ(create_error(size), ENOMEM) << size;
  }
  EXPECT_EQ(client.usage().buffers, 0U);
}

TEST_F(Buffers, RefuseSizesAround32BitsThatPassTheRam) {
  struct sysinfo system{};
  sysinfo(&system);
  ASSERT_LT(system.totalram * system.mem_unit, uint64_t{3} << 30) << "the guest is too large";
  for (const uint64_t size : {uint64_t{UINT32_MAX}, uint64_t{1} << 32, (uint64_t{1} << 32) + 1}) {
    EXPECT_EQ(create_error(size), ENOMEM) << size;
  }
}

// Thousands of buffers take minutes on the debug kernel.
using StockKernelBuffers = Buffers;

TEST_F(StockKernelBuffers, AreLimitedInNumberWhetherCreatedOrImported) {
  for (uint32_t i = 1; i < limits.buffers; ++i) ASSERT_EQ(create_error(1), 0) << i;
  const Buffer last = client.create_buffer();
  const Client other;
  const UniqueFd shared = other.export_buffer(other.create_buffer());
  EXPECT_EQ(create_error(1), ENOSPC);
  EXPECT_EQ(client.import_error(shared.get()), ENOSPC);
  client.close_buffer(last.handle);
  EXPECT_EQ(client.import_error(shared.get()), 0);
}

TEST_F(Buffers, AreChargedToTheCallersCgroup) {
  constexpr uint64_t kSize = 8 << 20;
  const std::string group = formatted("/sys/fs/cgroup/buffers-{}", getpid());
  write_text("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
  ASSERT_EQ(mkdir(group.c_str(), 0755), 0);
  Child creator([&] {
    write_text(group + "/cgroup.procs", "0");
    return create_error(kSize);
  });
  ASSERT_EQ(creator.wait(), 0);

  const auto charge = [&] { return std::stoull(read_text(group + "/memory.current")); };
  EXPECT_GE(charge(), kSize);
  client.close();
  EXPECT_TRUE(eventually([&] { return charge() < kSize / 2; }));
  rmdir(group.c_str());
}

TEST_F(Buffers, NeverShowEarlierData) {
  constexpr uint64_t kSize = 1 << 20;
  for (uint32_t round = 0; round < 4; ++round) {
    const Client owner;
    const Buffer buffer = owner.create_buffer(kSize);
    EXPECT_TRUE(is_zero(buffer.bytes()));
    fill(buffer.bytes(), round);
  }
}

TEST_F(Buffers, StayMappedAfterTheirFileIsClosed) {
  const Buffer buffer = client.filled_buffer(7, 3 * kPage);
  client.close_buffer(buffer.handle);
  client.close();
  EXPECT_TRUE(holds(buffer.bytes(), 7));
}

TEST_F(Buffers, MayBeMappedInPart) {
  const Buffer buffer = client.filled_buffer(7, 4 * kPage);
  const Mapping part(kPage, kReadWrite, MAP_SHARED, client.fd(), buffer.mmap_offset);
  EXPECT_TRUE(holds(part.bytes(), 7));
  EXPECT_EQ(mremap(part.data(), kPage, 8 * kPage, MREMAP_MAYMOVE), MAP_FAILED);
}

TEST_F(Buffers, SurviveAHoleInTheirMappingAndAFork) {
  const Buffer buffer = client.filled_buffer(7, 3 * kPage);
  const auto hole = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS;
  ASSERT_NE(mmap(buffer.mapping.data() + kPage, kPage, PROT_NONE, hole, -1, 0), MAP_FAILED);
  Child writer([&] {
    fill(buffer.bytes().last(kPage), 8);
    return 0;
  });
  ASSERT_EQ(writer.wait(), 0);
  const Mapping whole(buffer.size, PROT_READ, MAP_SHARED, client.fd(), buffer.mmap_offset);
  EXPECT_TRUE(holds(whole.bytes().first(2 * kPage), 7));
  EXPECT_TRUE(holds(whole.bytes().last(kPage), 8));
}

TEST_F(Buffers, RefuseAMappingPastTheirEnd) {
  const Buffer buffer = client.create_buffer();
  EXPECT_EQ(map_error(client.fd(), 2 * kPage, kReadWrite, MAP_SHARED, buffer.mmap_offset), EINVAL);
}

TEST_F(Buffers, RefuseAPrivateMapping) {
  const Buffer buffer = client.create_buffer();
  const UniqueFd shared = client.export_buffer(buffer);
  for (const int protection : {PROT_READ, kReadWrite}) {
    EXPECT_EQ(map_error(client.fd(), kPage, protection, MAP_PRIVATE, buffer.mmap_offset), EINVAL);
    EXPECT_EQ(map_error(shared.get(), kPage, protection, MAP_PRIVATE, 0), EINVAL);
  }
}

TEST_F(Buffers, CannotBeMappedByAnotherClient) {
  const Buffer buffer = client.create_buffer();
  EXPECT_EQ(map_error(Client().fd(), kPage, PROT_READ, MAP_SHARED, buffer.mmap_offset), EACCES);
}

class DmaBufs : public IoctlTest {
 protected:
  // `memory` is the exporter's own view, which sees the device's writes only if nothing was copied.
  void expect_shared_in_place(int dma_buf, std::span<std::byte> memory) const {
    const Buffer imported = client.import_buffer(dma_buf);
    ASSERT_EQ(imported.size, memory.size());
    EXPECT_EQ(imported.flags, uint32_t{DRM_NPU_BO_IMPORTED});
    EXPECT_EQ(imported.mmap_offset, 0U);

    const Buffer own = client.create_buffer(imported.size);
    fill(memory, 1);
    EXPECT_EQ(queue.run(Job::copy(imported.read(), own.write())), DRM_NPU_STATUS_OK);
    EXPECT_TRUE(holds(own.bytes(), 1));
    fill(own.bytes(), 2);
    EXPECT_EQ(queue.run(Job::copy(own.read(), imported.write())), DRM_NPU_STATUS_OK);
    EXPECT_TRUE(holds(memory, 2));
  }

  static UniqueFd allocate_from_heap(uint64_t size, uint32_t access = O_RDWR) {
    const UniqueFd heap = open_file("/dev/dma_heap/system");
    const dma_heap_allocation_data request{.len = size, .fd_flags = access | O_CLOEXEC};
    return UniqueFd(static_cast<int>(call(heap.get(), DMA_HEAP_IOCTL_ALLOC, request).fd));
  }
};

TEST_F(DmaBufs, AnExportIsTheSameMemory) {
  const Buffer buffer = client.create_buffer(3 * kPage);
  const UniqueFd shared = client.export_buffer(buffer);
  EXPECT_EQ(lseek(shared.get(), 0, SEEK_END), static_cast<off_t>(buffer.size));
  const Mapping view(buffer.size, kReadWrite, MAP_SHARED, shared.get());
  fill(view.bytes(), 3);
  EXPECT_TRUE(holds(buffer.bytes(), 3));
}

TEST_F(DmaBufs, AnExportHonoursItsFlags) {
  const UniqueFd plain = client.export_buffer(client.create_buffer(), 0);
  EXPECT_EQ(fcntl(plain.get(), F_GETFD), 0);
  EXPECT_EQ(map_error(plain.get(), kPage, kReadWrite, MAP_SHARED, 0), EACCES);
  EXPECT_EQ(fcntl(client.export_buffer(client.create_buffer()).get(), F_GETFD), FD_CLOEXEC);
}

TEST_F(DmaBufs, AClientsOwnExportComesBackAsTheSameHandle) {
  const Buffer buffer = client.create_buffer();
  EXPECT_EQ(client.import_buffer(client.export_buffer(buffer).get()).handle, buffer.handle);
  EXPECT_EQ(client.usage().buffers, 1U);
}

TEST_F(DmaBufs, AnotherClientsBufferWorksAfterThatClientHasGone) {
  Client owner;
  // The spare buffers give the shared one another device address here than there.
  for (int spare = 0; spare < 3; ++spare) owner.create_buffer();
  const UniqueFd shared = owner.export_buffer(owner.filled_buffer(4, 2 * kPage));
  const Buffer imported = client.import_buffer(shared.get());
  owner.close();
  const Buffer target = client.create_buffer(imported.size);
  EXPECT_EQ(queue.run(Job::copy(imported.read(), target.write())), DRM_NPU_STATUS_OK);
  EXPECT_TRUE(holds(target.bytes(), 4));
}

TEST_F(DmaBufs, ReadOnlyHoldsInEveryClient) {
  const Client owner;
  const UniqueFd shared = owner.export_buffer(owner.create_buffer(kPage, DRM_NPU_BO_READ_ONLY));
  const Buffer imported = client.import_buffer(shared.get());
  EXPECT_EQ(imported.flags, uint32_t{DRM_NPU_BO_READ_ONLY});
  EXPECT_EQ(queue.submit_error(Job::nop().using_range(imported.write())), EACCES);
}

TEST_F(DmaBufs, AReadOnlyImportStaysSoWhenExportedAgain) {
  const UniqueFd original = allocate_from_heap(kPage, O_RDONLY);
  const Buffer imported = client.import_buffer(original.get());
  EXPECT_EQ(imported.flags, uint32_t{DRM_NPU_BO_READ_ONLY | DRM_NPU_BO_IMPORTED});
  EXPECT_EQ(queue.submit_error(Job::nop().using_range(imported.write())), EACCES);

  const UniqueFd again = client.export_buffer(imported, DRM_RDWR);
  EXPECT_EQ(map_error(again.get(), kPage, kReadWrite, MAP_SHARED, 0), EACCES);
  // DMA debugging complains whenever the heap maps a buffer twice, for any importer.
  client.close_buffer(imported.handle);
  EXPECT_EQ(Client().import_buffer(again.get()).flags, imported.flags);
}

TEST_F(DmaBufs, ImportRefusesWhatIsNoDmaBuf) {
  EXPECT_EQ(client.import_error(-1), EBADF);
  EXPECT_EQ(client.import_error(client.fd()), EINVAL);
}

TEST_F(DmaBufs, ExportRefusesAnUnknownHandle) {
  EXPECT_EQ(error(DRM_IOCTL_PRIME_HANDLE_TO_FD, drm_prime_handle{kUnknownId}), ENOENT);
}

TEST_F(DmaBufs, ImportFromUdmabufWithoutACopy) {
  constexpr uint64_t kSize = 37 * kPage;
  const UniqueFd memory(memfd_create("frame", MFD_ALLOW_SEALING));
  ASSERT_EQ(ftruncate(memory.get(), kSize), 0);
  ASSERT_EQ(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK), 0);
  udmabuf_create request{static_cast<uint32_t>(memory.get()), UDMABUF_FLAGS_CLOEXEC, 0, kSize};
  const UniqueFd shared(drmIoctl(open_file("/dev/udmabuf").get(), UDMABUF_CREATE, &request));
  ASSERT_TRUE(shared);
  expect_shared_in_place(shared.get(),
                         Mapping(kSize, kReadWrite, MAP_SHARED, memory.get()).bytes());
}

TEST_F(DmaBufs, ImportFromTheSystemHeapWithoutACopy) {
  // The heap makes this of blocks of three sizes.
  constexpr uint64_t kSize = (1 << 20) + (1 << 16) + 3 * kPage;
  const UniqueFd shared = allocate_from_heap(kSize);
  expect_shared_in_place(shared.get(),
                         Mapping(kSize, kReadWrite, MAP_SHARED, shared.get()).bytes());
}

using StockKernelDmaBufs = DmaBufs;

TEST_F(StockKernelDmaBufs, ImportFromAV4l2DeviceWithoutACopy) {
  const UniqueFd camera = open_with_module("/dev/video0", "vivid");
  constexpr uint32_t kType = V4L2_BUF_TYPE_VIDEO_CAPTURE;
  call(camera.get(), VIDIOC_REQBUFS, v4l2_requestbuffers{1, kType, V4L2_MEMORY_MMAP});
  const auto frame =
      call(camera.get(), VIDIOC_QUERYBUF, v4l2_buffer{.type = kType, .memory = V4L2_MEMORY_MMAP});
  const UniqueFd shared(
      call(camera.get(), VIDIOC_EXPBUF, v4l2_exportbuffer{.type = kType, .flags = O_RDWR}).fd);
  const size_t size = lseek(shared.get(), 0, SEEK_END);
  const Mapping view(size, kReadWrite, MAP_SHARED, camera.get(), frame.m.offset);
  expect_shared_in_place(shared.get(), view.bytes());
}

}  // namespace
}  // namespace npu::test
