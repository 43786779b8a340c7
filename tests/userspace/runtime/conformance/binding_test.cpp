// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "tests/userspace/runtime/conformance/fixture.h"

namespace npu::test {
namespace {

using Bindings = Conformance;
using Buffers = Conformance;

// NHWC elements at the places that `index` gives, among `size` bytes of `filler`.
template <class Index>
Int8s placed(const Int8s& dense, std::array<int64_t, 4> shape, size_t size, int8_t filler,
             Index index) {
  Int8s result(size, filler);
  const auto [batch, height, width, channels] = shape;
  auto element = dense.begin();
  for (int64_t row = 0; row < batch * height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        result.at(index(row / height, row % height, column, channel)) = *element++;
      }
    }
  }
  return result;
}

TEST_F(Bindings, DeviceDescribesItself) {
  const npu_device_info& info = device.info();
  EXPECT_GE(info.cores, 1);
  EXPECT_GE(info.preferred_block, 4);
  EXPECT_GT(info.memory_size, 0);
  EXPECT_STRNE(info.isa, "");
  EXPECT_STRNE(info.firmware_version, "");
  EXPECT_EQ(std::strlen(info.driver_version) == 0, is_embedded());
  EXPECT_GT(device.peak_rate().int8_macs_per_second, 0);
  const std::vector<std::string> names = Device::list();
  EXPECT_EQ(std::count(names.begin(), names.end(), info.name), 1);
}

TEST_F(Bindings, OutputsComeInTheOrderAskedFor) {
  const Model model = Model::load_memory(three_output_file());
  const Int8s image = pattern(4);
  std::array<Int8s, 3> results{Int8s(4), Int8s(4), Int8s(4)};
  ModelSession(model, device).run({image}, {results[0], results[1], results[2]});
  EXPECT_EQ(results, (std::array{scrambled(image, 4), scrambled(image, 1), scrambled(image, 2)}));

  ModelSession(model.with_outputs({"scores", "hidden"}), device)
      .run({image}, {results[0], results[1]});
  EXPECT_EQ(results[0], scrambled(image, 1));
  EXPECT_EQ(results[1], scrambled(image, 3));
}

TEST_F(Bindings, TheReportedSizeBindsAndOneByteLessDoesNot) {
  const Model model = Model::load_memory(scramble_file({1, 3, 5, 17}, "NHWC"));
  const ModelSession session(model, device);
  const Request request(session);
  for (const TensorFormat& format : std::vector<TensorFormat>{
           {},
           {.layout = "NCHW"},
           {.layout = "NC8HW8"},
           {.layout = "NC64HW64"},
           {.layout = "device", .block = device.info().preferred_block},
           {.row_pitch = 96},
           {.dtype = dtype("float32"), .layout = "NCHW", .row_alignment = 64},
       }) {
    const uint64_t size = model.input(0).size(format);
    const Int8s source(size);
    const Buffer result(device, size);
    EXPECT_TRUE(gives([&] { request.bind_input(0, {{source.data(), size - 1}, format}); },
                      NPU_INVALID_ARGUMENT,
                      {"input \"input\"", model.input(0).geometry(format).layout,
                       std::to_string(size), std::to_string(size - 1)}));
    EXPECT_TRUE(gives([&] { request.bind_output(0, {{result, 1}, format}); }, NPU_INVALID_ARGUMENT,
                      {"output \"output\"", std::to_string(size - 1)}));
    EXPECT_NO_THROW(session.run({{source, format}}, {{result, format}}));
  }
}

TEST_F(Bindings, TheDeviceConvertsBetweenLayouts) {
  for (const int64_t channels : {1, 15, 16, 17}) {
    const std::array<int64_t, 4> shape{2, 3, 5, channels};
    const ModelSession session = load(scramble_file({shape.begin(), shape.end()}, "NHWC"));
    const Int8s dense = pattern(30 * channels);
    const int64_t blocks = (channels + 15) / 16;
    const auto planar = [&](auto n, auto h, auto w, auto c) {
      return ((n * channels + c) * 3 + h) * 5 + w;
    };
    const auto blocked = [&](auto n, auto h, auto w, auto c) {
      return (((n * blocks + c / 16) * 3 + h) * 5 + w) * 16 + c % 16;
    };
    Int8s result(30 * blocks * 16, 85);
    session.run({{placed(dense, shape, dense.size(), 0, planar), {.layout = "NCHW"}}},
                {{result, {.layout = "NC16HW16"}}});
    EXPECT_EQ(result, placed(scrambled(dense), shape, result.size(), 0, blocked)) << channels;
  }
}

TEST_F(Bindings, TheDeviceLayoutNeedsNoBlock) {
  const Model model = Model::load_memory(scramble_file({1, 2, 2, 17}, "NHWC"));
  const TensorFormat own{.layout = "device", .block = device.info().preferred_block};
  const ModelSession session(model, device);
  const Int8s dense = pattern(68);
  Int8s implicit(model.output(0).size(own));
  Int8s stated(implicit.size());
  session.run({dense}, {{implicit, {.layout = "device"}}});
  session.run({dense}, {{stated, own}});
  EXPECT_EQ(implicit, stated);
  EXPECT_EQ(implicit[own.block], scramble(dense[17]));
}

TEST_F(Bindings, RowPaddingIsIgnoredWhetherOrNotItIsCopied) {
  const std::array<int64_t, 4> shape{1, 300, 300, 3};
  const ModelSession session = load(scramble_file({shape.begin(), shape.end()}, "NHWC"));
  const Int8s dense = pattern(270000);
  const Int8s expected = scrambled(dense);
  const Int8s padded = placed(dense, shape, 273600, static_cast<int8_t>(0xAA),
                              [](auto, auto h, auto w, auto c) { return h * 912 + w * 3 + c; });
  const Buffer shared = buffer_of(padded);
  const TensorFormat pitch{.row_pitch = 912};
  const TensorFormat strides{.strides = {273600, 912, 3, 1}};
  for (const Memory& memory : {Memory(padded, pitch), Memory(shared, pitch), {padded, strides}}) {
    Int8s result(dense.size());
    session.run({memory}, {result});
    EXPECT_TRUE(result == expected);
  }
}

TEST_F(Bindings, OtherTypesAreConvertedAndNeverCast) {
  const ModelSession session = load(scramble_file({4}));
  const std::vector<uint8_t> pixels{0, 127, 128, 255};
  const Int8s expected = scrambled({-128, -1, 0, 127});
  std::vector<float> reals(4);
  session.run({{pixels, {.dtype = dtype("uint8")}}}, {{reals, {.dtype = dtype("float32")}}});
  for (size_t index = 0; index < 4; ++index) {
    EXPECT_EQ(reals[index], kScale * static_cast<float>(expected[index] - kZeroPoint));
  }

  Int8s result(4);
  session.run({{std::vector<float>{-5, 63.5, 64, 1000}, {.dtype = dtype("float32")}}}, {result});
  EXPECT_EQ(result, expected);
  EXPECT_TRUE(gives([&] { session.run({{reals, {.dtype = dtype("int32")}}}, {result}); },
                    NPU_INVALID_ARGUMENT, {"input \"input\"", "int32", "int8"}));
}

TEST_F(Bindings, MemoryNeedsNoAlignment) {
  const ModelSession session = load(dense_file(2, 2));
  const std::array<float, 2> features{1, -4};
  const Buffer buffer(device, 32);
  std::memcpy(&buffer.as()[1], features.data(), 8);
  session.run({{buffer, 1}}, {{buffer, 15}});
  std::array<float, 2> sums{};
  std::memcpy(sums.data(), &buffer.as()[15], 8);
  EXPECT_EQ(sums, (std::array<float, 2>{3, 6}));
}

TEST_F(Bindings, AnEmptyTensorNeedsNoMemory) {
  EXPECT_NO_THROW(load(scramble_file({0, 3})).run({{nullptr, 0}}, {{nullptr, 0}}));
}

TEST_F(Bindings, MustBeCompleteAndApart) {
  const Request request(scrambler);
  request.bind_input(0, input);
  EXPECT_TRUE(gives([&] { request.run(); }, NPU_INVALID_ARGUMENT, {"\"output\"", "not bound"}));
  EXPECT_TRUE(gives([&] { request.bind_input(1, input); }, NPU_NOT_FOUND));
  EXPECT_TRUE(gives([&] { scrambler.run({input, input}, {output}); }, NPU_INVALID_ARGUMENT));
  EXPECT_TRUE(gives([&] { scrambler.run({output}, {output}); }, NPU_INVALID_ARGUMENT, {"overlap"}));

  const Buffer buffer(device, 2 * kElements);
  EXPECT_TRUE(gives([&] { scrambler.run({buffer}, {{buffer, kElements - 1}}); },
                    NPU_INVALID_ARGUMENT, {"overlap"}));
  EXPECT_TRUE(gives([&] { scrambler.run({{buffer, UINT64_MAX}}, {output}); }, NPU_INVALID_ARGUMENT,
                    {"pass the end"}));
  EXPECT_NO_THROW(scrambler.run({buffer}, {{buffer, kElements}}));
}

TEST_F(Bindings, ARefusedOneLeavesTheOldInPlace) {
  const Request request(scrambler, {input}, {output});
  EXPECT_THROW(request.bind_input(0, {input, {.dtype = dtype("float32")}}), Error);
  request.run();
  EXPECT_EQ(output, scrambled(input));
}

TEST_F(Bindings, DamagedWeightsAreRefusedAtLoad) {
  ModelFile file = dense_file(8, 4);
  file.back() ^= std::byte{1};
  EXPECT_TRUE(gives([&] { load(file); }, NPU_INVALID_MODEL, {"checksum"}));
}

TEST_F(Bindings, TakeAFrameInPlaceAndAllocateNothingForIt) {
  const Model model = Model::load_memory(scramble_file({1, 12, 12, 3}, "NHWC"));
  const ModelSession session(model, device);
  const TensorFormat format{.image = Image{.pixel_format = NPU_PIXELS_NV12,
                                           .width = 101,
                                           .height = 75,
                                           .flags = NPU_IMAGE_BT709 | NPU_IMAGE_LETTERBOX |
                                                    NPU_IMAGE_ANTIALIAS | NPU_IMAGE_TO_BGR,
                                           .crop = {3, 5, 96, 48},
                                           .mean = {1, 2, 3},
                                           .deviation = {2, 3, 4},
                                           .fill = {21, 32, 43},
                                           .planes = {{{7, 128}, {10'000, 112}}}}};
  const Int8s frame = pattern(model.input(0).size(format));
  ASSERT_EQ(frame.size(), 10'000U + 37 * 112 + 102);
  Int8s expected(model.output(0).size());
  ModelSession(model, Device::open("embedded")).run({{frame, format}}, {expected});
  EXPECT_EQ(expected[2], scramble(10 / kScale + kZeroPoint));

  const Buffer source = buffer_of(frame);
  const Buffer result(device, expected.size());
  const Request request(session, {{source, format}}, {result});
  request.set_profiling(NPU_PROFILE_JOB);
  request.run();
  const uint64_t before = allocations();
  request.bind_input(0, {source, format});
  request.run();
  EXPECT_EQ(allocations(), before);
  EXPECT_EQ(request.profile().bytes_copied, 0U);
  EXPECT_EQ(contents(result), expected);

  EXPECT_TRUE(gives([&] { request.bind_input(0, {{source, 1}, format}); }, NPU_INVALID_ARGUMENT,
                    {"101x75 frame needs"}));
  EXPECT_TRUE(gives([&] { request.bind_output(0, {source, format}); }, NPU_INVALID_ARGUMENT,
                    {"only be bound to an input"}));
  request.bind_input(0, expected);
  request.run();
  EXPECT_EQ(contents(result), scrambled(expected));
}

TEST_F(Buffers, StartZeroedAndAreNeverCopied) {
  const Buffer source = buffer_of(input);
  const Buffer result(device, kElements);
  EXPECT_EQ(contents(result), Int8s(kElements));
  const Request request(scrambler, {source}, {result});
  request.set_profiling(NPU_PROFILE_JOB);
  request.run();
  EXPECT_EQ(contents(result), scrambled(input));
  EXPECT_EQ(request.profile().bytes_copied, 0);

  request.bind_output(0, output);
  request.run();
  const bool in_place = (device.info().capabilities & NPU_CAPABILITY_MEMORY_IN_PLACE) != 0;
  EXPECT_EQ(request.profile().bytes_copied, in_place ? 0 : kElements);
}

TEST_F(Buffers, OfImpossibleSizesAreRefused) {
  EXPECT_TRUE(gives([&] { Buffer(device, 0); }, NPU_INVALID_ARGUMENT));
  EXPECT_TRUE(gives([&] { Buffer(device, uint64_t{1} << 60); }, NPU_OUT_OF_MEMORY));
  EXPECT_TRUE(gives([&] { Buffer::import_fd(device, -1); }, NPU_INVALID_ARGUMENT));
  EXPECT_EQ(device.usage().buffers, 0);
}

TEST_F(Buffers, OfAnotherDeviceServeAsPlainMemory) {
  const Buffer foreign(Device::open(), kElements);
  scrambler.run({input}, {foreign});
  EXPECT_EQ(contents(foreign), scrambled(input));
}

TEST_F(Buffers, AreSharedByExport) {
  EXPECT_TRUE(gives([&] { Buffer(device, 1).export_fd(); }, NPU_INVALID_ARGUMENT, {"EXPORTABLE"}));
  const Buffer original(device, kElements, NPU_BUFFER_EXPORTABLE);
  const UniqueFd fd(original.export_fd());
  scrambler.run({input}, {Buffer::import_fd(device, fd.get())});
  EXPECT_EQ(contents(original), scrambled(input));
  // The import has gone, and must not have taken the original with it.
  scrambler.run({original}, {output});
  EXPECT_EQ(output, scrambled(input, 2));
}

TEST_F(Buffers, ImportedWithAnOffsetAndAPitchNeverGiveAStaleFrame) {
  constexpr size_t kOffset = 4093;
  constexpr size_t kPitch = 40;
  const ModelSession session = load(scramble_file({1, 2, 32, 1}, "NHWC"));
  const Buffer frame = Buffer::import_fd(device, foreign_memory(8192).get());
  const Request request(session, {{{frame, kOffset}, {.row_pitch = kPitch}}}, {buffer_of(input)});
  request.set_profiling(NPU_PROFILE_JOB);
  request.run();
  if (in_guest()) {
    EXPECT_EQ(request.profile().bytes_copied, 0);
  }

  request.bind_output(0, output);
  const std::array frames{pattern(kElements, 1), pattern(kElements, 2)};
  const std::array expected{scrambled(frames[0]), scrambled(frames[1])};
  for (int round = 0; round < 1000; ++round) {
    std::memcpy(&frame.as()[kOffset], frames[round % 2].data(), 32);
    std::memcpy(&frame.as()[kOffset + kPitch], &frames[round % 2][32], 32);
    request.run();
    ASSERT_EQ(output, expected[round % 2]) << "round " << round;
  }
}

TEST_F(Buffers, ThatAreReadOnlyServeOnlyAsInputs) {
  const UniqueFd file(::memfd_create("sealed", MFD_ALLOW_SEALING));
  ASSERT_EQ(::write(file.get(), input.data(), kElements), kElements);
  ASSERT_EQ(::fcntl(file.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE), 0);
  const Buffer sealed = Buffer::import_fd(device, file.get());
  scrambler.run({sealed}, {output});
  EXPECT_EQ(output, scrambled(input));
  EXPECT_TRUE(gives([&] { scrambler.run({input}, {sealed}); }, NPU_PERMISSION_DENIED));
}

TEST_F(Buffers, AreReadOnlyOnceTheirProducerIsDone) {
  const UniqueFd memory = foreign_memory(4096);
  const Buffer frame = Buffer::import_fd(device, memory.get());
  Barrier producer(device);
  const Request request(scrambler, {frame}, {output});
  // A dma-buf carries its producer's fence; other memory needs it given.
  if (in_guest()) {
    add_implicit_fence(memory.get(), DMA_BUF_SYNC_WRITE, producer.fd());
  } else {
    request.set_fence(producer.fd());
  }
  request.submit();
  EXPECT_FALSE(request.wait_for(kMoment));
  std::memcpy(frame.as().data(), input.data(), kElements);
  producer.open();
  ASSERT_TRUE(request.wait_for(kPatience));
  EXPECT_EQ(output, scrambled(input));
}

}  // namespace
}  // namespace npu::test
