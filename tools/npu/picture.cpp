// SPDX-License-Identifier: MIT
#include "tools/npu/picture.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <cstring>
#include <memory>

#include <libexif/exif-data.h>
#include <stb_image.h>
#include <npu/image.hpp>

#include "base/error.h"
#include "tools/npu/array.h"
#include "tools/npu/files.h"

namespace npu::command {
namespace {

constexpr int64_t kMostPixels = int64_t{1} << 28;
constexpr int64_t kLongestSide = 65535;
constexpr std::string_view kPngMagic = "\x89PNG\r\n\x1a\n";
constexpr std::string_view kJpegMagic = "\xff\xd8\xff";
constexpr std::string_view kBmpMagic = "BM";

struct Picture {
  int width = 0;
  int height = 0;
  int channels = 0;
  std::vector<uint8_t> pixels;

  Picture(int width, int height, int channels)
      : width(width),
        height(height),
        channels(channels),
        pixels(static_cast<size_t>(width) * height * channels) {}
  uint8_t* at(int64_t x, int64_t y) { return &pixels[(y * width + x) * channels]; }
};

const uint8_t* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

// A PNG file is a list of chunks: a big-endian length, a name, the data and a checksum.
std::string exif_of_png(std::string_view file) {
  for (size_t at = kPngMagic.size(); at + 8 <= file.size();) {
    const size_t length = exif_get_long(unsigned_bytes(file) + at, EXIF_BYTE_ORDER_MOTOROLA);
    if (file.substr(at + 4, 4) == "eXIf") {
      return std::string("Exif\0\0", 6).append(file.substr(at + 8, length));
    }
    at += length + 12;
  }
  return {};
}

// EXIF's number: 1 is upright, 2 to 4 are mirrored or upside down, and 5 to 8 lie on their side.
int orientation_of(std::string_view file) {
  const std::string png = file.starts_with(kPngMagic) ? exif_of_png(file) : "";
  if (!png.empty()) file = png;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(unsigned_bytes(file), file.size()), exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

// The decoder reads zeros past a file's end, so it would take half a picture for a whole one.
struct Reader {
  std::string_view rest;
  bool ran_out = false;

  static int read(void* self, char* data, int size) {
    auto& reader = *static_cast<Reader*>(self);
    reader.ran_out |= reader.rest.empty();
    const size_t count = reader.rest.copy(data, size);
    reader.rest.remove_prefix(count);
    return static_cast<int>(count);
  }
  static void skip(void* self, int size) {
    std::string_view& rest = static_cast<Reader*>(self)->rest;
    rest.remove_prefix(std::min<size_t>(size, rest.size()));
  }
  static int at_end(void* self) { return static_cast<Reader*>(self)->rest.empty() ? 1 : 0; }
};

Picture decode(std::string_view file, const std::string& path, int channels) {
  int width = 0;
  int height = 0;
  stbi_info_from_memory(unsigned_bytes(file), static_cast<int>(file.size()), &width, &height,
                        nullptr);
  const int64_t longest = std::max<int64_t>(width, std::abs(int64_t{height}));
  require(longest <= kLongestSide && std::abs(int64_t{width} * height) <= kMostPixels,
          Code::LimitExceeded, "{} is {}x{}, and the limits are {} pixels a side and {} in all",
          path, width, height, kLongestSide, kMostPixels);

  Reader reader{file};
  const stbi_io_callbacks callbacks{Reader::read, Reader::skip, Reader::at_end};
  const std::unique_ptr<uint8_t, void (*)(void*)> decoded(
      stbi_load_from_callbacks(&callbacks, &reader, &width, &height, nullptr, channels + 1),
      stbi_image_free);
  require(!reader.ran_out, Code::InvalidArgument, "{} is truncated", path);
  if (!decoded) fail(Code::InvalidArgument, "cannot decode {}: {}", path, stbi_failure_reason());
  require(width > 0 && height > 0, Code::InvalidArgument, "{} has no pixels", path);

  Picture picture(width, height, channels);
  const uint8_t* source = decoded.get();
  for (size_t index = 0; index < picture.pixels.size(); source += channels + 1) {
    const int alpha = source[channels];
    for (int channel = 0; channel < channels; ++channel) {
      picture.pixels[index++] = (source[channel] * alpha + 255 * (255 - alpha) + 127) / 255;
    }
  }
  return picture;
}

Picture upright(Picture stored, int orientation) {
  if (orientation == 1) return stored;
  const bool sideways = orientation >= 5;
  const bool reverse_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool reverse_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture result(sideways ? stored.height : stored.width, sideways ? stored.width : stored.height,
                 stored.channels);
  for (int y = 0; y < stored.height; ++y) {
    for (int x = 0; x < stored.width; ++x) {
      const int across = reverse_x ? stored.width - 1 - x : x;
      const int down = reverse_y ? stored.height - 1 - y : y;
      std::memcpy(sideways ? result.at(y, x) : result.at(x, y), stored.at(across, down),
                  stored.channels);
    }
  }
  return result;
}

// value = (pixel - mean) / deviation, for each channel or for all.
struct Scaling {
  std::string name;
  std::vector<float> mean;
  std::vector<float> deviation;
};

const std::array<Scaling, 5> kScalings{{
    {"0..1", {0}, {255}},
    {"-1..1", {127.5F}, {127.5F}},
    {"0..255", {0}, {1}},
    {"-128..127", {128}, {1}},
    {"imagenet", {123.675F, 116.28F, 103.53F}, {58.395F, 57.12F, 57.375F}},
}};

// An 8-bit input determines the scaling if its 256 values span one of the usual ranges.
std::string scaling_determined_by(const TensorInfo& tensor) {
  if (tensor.dtype() == kUInt8 && tensor.scales().empty()) return "0..255";
  if (tensor.dtype().bits != 8 || tensor.scales().size() != 1) return {};
  const float step = tensor.scales()[0];
  const int lowest = (tensor.dtype() == kUInt8 ? 0 : -128) - tensor.zero_points()[0];
  for (const Scaling& scaling : kScalings) {
    const auto is_near = [&](int pixel) {
      const float value = (static_cast<float>(pixel) - scaling.mean[0]) / scaling.deviation[0];
      return std::abs(value / step - static_cast<float>(lowest + pixel)) <= 2;
    };
    if (scaling.mean.size() == 1 && is_near(0) && is_near(255)) return scaling.name;
  }
  return {};
}

Scaling scaling_asked_for(const PictureOptions& options) {
  for (const Scaling& scaling : kScalings) {
    if (scaling.name == options.pixels) return scaling;
  }
  return {"(pixel - mean) / std", options.mean.empty() ? std::vector{0.0F} : options.mean,
          options.deviation.empty() ? std::vector{1.0F} : options.deviation};
}

void set_scaling(Image& image, const Scaling& scaling, size_t channels) {
  require(channels % scaling.mean.size() == 0 && channels % scaling.deviation.size() == 0,
          Code::InvalidArgument,
          "the input has {} channels, and the scaling needs one value for each or one for all",
          channels);
  for (size_t channel = 0; channel < channels; ++channel) {
    image.mean[channel] = scaling.mean[channel % scaling.mean.size()];
    image.deviation[channel] = scaling.deviation[channel % scaling.deviation.size()];
  }
}

// Returns what it chose, in words.
std::string choose_values(Image& image, size_t channels, const TensorInfo& tensor,
                          const PictureOptions& options) {
  const bool asked = !options.pixels.empty() || !options.mean.empty() || !options.deviation.empty();
  const bool takes_reals = !tensor.scales().empty() || tensor.dtype().code == NPU_FLOAT;
  if (asked && takes_reals && options.pixels != "bytes") {
    const Scaling scaling = scaling_asked_for(options);
    set_scaling(image, scaling, channels);
    return "pixels scaled to " + scaling.name;
  }
  if (options.pixels == "bytes" && tensor.dtype().bits == 8) {
    image.flags |= NPU_IMAGE_RAW_BYTES;
    return "pixel bytes stored as they are";
  }
  const std::string determined = scaling_determined_by(tensor);
  if (!determined.empty() && (!asked || options.pixels == determined)) {
    return "pixels scaled to " + determined + ", the input's own range";
  }
  if (asked) {
    fail(Code::InvalidArgument, "that pixel scaling does not suit the input \"{}\", which is {}",
         tensor.name(), describe(tensor));
  }
  fail(Code::InvalidArgument,
       "the model does not say how pixels are scaled for its input \"{}\", {}; pass --pixels "
       "0..1, --pixels=-1..1, --pixels 0..255, --pixels imagenet, or --mean and --std",
       tensor.name(), describe(tensor));
}

npu_dimensions picture_size(const TensorInfo& tensor, const std::string& axes) {
  require(!axes.empty() || !tensor.axes().empty(), Code::InvalidArgument,
          "the model does not show that its input \"{}\", {}, is a picture; if it is, name the "
          "axes with --axes, as in --axes {}",
          tensor.name(), describe(tensor),
          tensor->rank > 3    ? "NHWC"
          : tensor->rank == 3 ? "NHW"
                              : "HW");
  const npu_dimensions size = tensor.dimensions(axes.empty() ? nullptr : axes.c_str());
  require((size.channels == 1 || size.channels == 3) && size.height * size.width > 1 &&
              size.height * size.width * size.channels == static_cast<int64_t>(tensor.elements()),
          Code::InvalidArgument, "the input \"{}\", {}, is not one picture of 1 or 3 channels",
          tensor.name(), describe(tensor));
  return size;
}

}  // namespace

bool is_picture(std::span<const std::byte> file) {
  const std::string_view text = as_text(file);
  return file.size() <= INT_MAX && (text.starts_with(kPngMagic) || text.starts_with(kJpegMagic) ||
                                    text.starts_with(kBmpMagic));
}

bool is_picture_extension(std::string_view extension) {
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg" || extension == ".bmp";
}

Input read_picture(std::span<const std::byte> file, const std::string& path,
                   const TensorInfo& tensor, const PictureOptions& options) {
  require(is_picture(file), Code::InvalidArgument, "{} is not a PNG, JPEG or BMP picture", path);
  const npu_dimensions size = picture_size(tensor, options.axes);
  const Picture picture =
      upright(decode(as_text(file), path, size.channels), orientation_of(as_text(file)));
  const bool grey = picture.channels == 1;
  Image image{grey ? NPU_PIXELS_GREY : NPU_PIXELS_RGB, static_cast<uint32_t>(picture.width),
              static_cast<uint32_t>(picture.height), NPU_IMAGE_ANTIALIAS};
  if (options.bgr) image.flags |= NPU_IMAGE_TO_BGR;
  if (options.letterbox) image.flags |= NPU_IMAGE_LETTERBOX;
  const std::string values = choose_values(image, picture.channels, tensor, options);
  const TensorFormat format{.axes = options.axes, .image = image};

  std::string fit = "stretched to";
  if (options.letterbox) {
    const npu_rectangle window = image_mapping(tensor, format).window;
    fit = formatted("{}x{} at {},{} in", window.width, window.height, window.x, window.y);
  }
  const char* colours = options.bgr ? "BGR" : "RGB";
  const auto bytes = std::as_bytes(std::span(picture.pixels));
  return {
      {bytes.begin(), bytes.end()},
      format,
      formatted("{} {}x{} {}, {}", fit, size.width, size.height, grey ? "grey" : colours, values)};
}

}  // namespace npu::command
