// SPDX-License-Identifier: MIT
// Runs a model on a V4L2 camera's frames. The camera's buffers go to the device as dma-bufs, so
// this program never maps or copies a pixel.
#include <fcntl.h>
#include <linux/videodev2.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <system_error>

#include <npu/npu.hpp>

namespace {

constexpr uint32_t kCapture = V4L2_BUF_TYPE_VIDEO_CAPTURE;
constexpr uint32_t kBuffers = 4;
constexpr size_t kValuesShown = 24;

class Camera {
 public:
  explicit Camera(const char* path) : fd_(::open(path, O_RDWR | O_CLOEXEC)) {
    if (fd_ < 0) throw std::system_error(errno, std::generic_category(), path);
  }
  Camera(const Camera&) = delete;
  ~Camera() { ::close(fd_); }

  // Returns the argument as the driver left it.
  template <class Argument>
  Argument call(unsigned long request, const char* purpose, Argument argument) const {
    while (::ioctl(fd_, request, &argument) != 0) {
      if (errno == EINTR) continue;
      throw std::system_error(errno, std::generic_category(), std::string("cannot ") + purpose);
    }
    return argument;
  }

 private:
  int fd_;
};

npu_pixel_format pixel_format_of(uint32_t code) {
  switch (code) {
    case V4L2_PIX_FMT_YUYV:
      return NPU_PIXELS_YUYV;
    case V4L2_PIX_FMT_NV12:
      return NPU_PIXELS_NV12;
    case V4L2_PIX_FMT_RGB24:
      return NPU_PIXELS_RGB;
    case V4L2_PIX_FMT_BGR24:
      return NPU_PIXELS_BGR;
    case V4L2_PIX_FMT_GREY:
      return NPU_PIXELS_GREY;
    default:
      throw std::runtime_error("the format must be YUYV, NV12, RGB3, BGR3 or GREY");
  }
}

// Keeps the camera's present size.
v4l2_pix_format choose_format(const Camera& camera, std::string name) {
  name.resize(4, ' ');
  const uint32_t code = v4l2_fourcc(name[0], name[1], name[2], name[3]);
  v4l2_format format = camera.call(VIDIOC_G_FMT, "capture video", v4l2_format{.type = kCapture});
  format.fmt.pix.pixelformat = code;
  format.fmt.pix.bytesperline = 0;
  format = camera.call(VIDIOC_S_FMT, "set the format", format);
  if (format.fmt.pix.pixelformat != code) throw std::runtime_error("the camera lacks " + name);
  return format.fmt.pix;
}

npu::Image describe(const v4l2_pix_format& format) {
  uint32_t encoding = format.ycbcr_enc;
  if (encoding == V4L2_YCBCR_ENC_DEFAULT) encoding = V4L2_MAP_YCBCR_ENC_DEFAULT(format.colorspace);
  const bool full_range = format.quantization == V4L2_QUANTIZATION_DEFAULT
                              ? format.colorspace == V4L2_COLORSPACE_JPEG
                              : format.quantization == V4L2_QUANTIZATION_FULL_RANGE;
  npu::Image image{pixel_format_of(format.pixelformat), format.width, format.height};
  image.planes[0].pitch = format.bytesperline;
  if (encoding == V4L2_YCBCR_ENC_709) image.flags |= NPU_IMAGE_BT709;
  if (full_range) image.flags |= NPU_IMAGE_FULL_RANGE;
  return image;
}

// Gives the camera its buffers, and starts it.
std::vector<npu::Buffer> start(const Camera& camera, const npu::Device& device) {
  const v4l2_requestbuffers wanted{.count = kBuffers, .type = kCapture, .memory = V4L2_MEMORY_MMAP};
  const uint32_t count = camera.call(VIDIOC_REQBUFS, "allocate buffers", wanted).count;
  std::vector<npu::Buffer> buffers;
  for (uint32_t index = 0; index < count; ++index) {
    const v4l2_exportbuffer shared{.type = kCapture, .index = index, .flags = O_RDWR | O_CLOEXEC};
    const int fd = camera.call(VIDIOC_EXPBUF, "export a buffer", shared).fd;
    buffers.push_back(npu::Buffer::import_fd(device, fd));
    ::close(fd);
    camera.call(VIDIOC_QBUF, "queue a buffer",
                v4l2_buffer{.index = index, .type = kCapture, .memory = V4L2_MEMORY_MMAP});
  }
  camera.call(VIDIOC_STREAMON, "start the camera", kCapture);
  return buffers;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 5) {
    std::fputs("usage: npu-example-camera MODEL [/dev/video0 [YUYV [FRAMES]]]\n", stderr);
    return 2;
  }
  const npu::Model model = npu::Model::load(argv[1]);
  const npu::Device device = npu::Device::open();
  const npu::ModelSession session(model, device);
  const Camera camera(argc > 2 ? argv[2] : "/dev/video0");

  npu::Image image = describe(choose_format(camera, argc > 3 ? argv[3] : "YUYV"));
  // Put your model's mean and deviation here. This gives a wider input values of 0 to 1.
  if (model.input(0).dtype().bits > 8) image.deviation = {255, 255, 255};
  const npu::TensorFormat frame_format{.image = image};
  const npu_image_mapping mapping = npu::image_mapping(model.input(0), frame_format);
  std::printf("%ux%u on %s; (x, y) in the input is (%g x + %g, %g y + %g) in the frame\n",
              image.width, image.height, device.info().name, mapping.scale_x, mapping.offset_x,
              mapping.scale_y, mapping.offset_y);

  const npu::Request request(session);
  request.set_profiling(NPU_PROFILE_JOB);
  const npu::TensorFormat reals{.dtype = npu::dtype("float32")};
  const npu::Buffer result(device, model.output(0).size(reals));
  request.bind_output(0, {result, reals});
  for (size_t index = 1; index < model.info().output_count; ++index) {
    request.bind_output(index, npu::Buffer(device, model.output(index).size()));
  }

  const std::vector<npu::Buffer> buffers = start(camera, device);
  for (int left = argc > 4 ? std::stoi(argv[4]) : 10; left > 0; --left) {
    const v4l2_buffer frame = camera.call(
        VIDIOC_DQBUF, "take a frame", v4l2_buffer{.type = kCapture, .memory = V4L2_MEMORY_MMAP});
    if ((frame.flags & V4L2_BUF_FLAG_ERROR) == 0) {
      request.bind_input(0, {buffers.at(frame.index), frame_format});
      request.run();
      std::printf("frame %u, %" PRIu64 " bytes copied:", frame.sequence,
                  request.profile().bytes_copied);
      const std::span<float> values = result.as<float>();
      for (const float value : values.first(std::min(values.size(), kValuesShown))) {
        std::printf(" %.3g", value);
      }
      std::putchar('\n');
    }
    // The job has ended, so the camera may overwrite the frame.
    camera.call(VIDIOC_QBUF, "queue a buffer", frame);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
