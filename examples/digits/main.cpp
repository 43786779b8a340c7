// SPDX-License-Identifier: MIT
// Reads handwritten digits with a small int8 network, on the default device.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>

#include <npu/npu.hpp>

namespace {

constexpr int kSide = 8;
using Picture = std::array<float, kSide * kSide>;

// A line holds the true digit, and then each pixel's ink from 0 to 16.
bool read_digit(std::istream& file, int& digit, Picture& picture) {
  file >> digit;
  for (float& pixel : picture) {
    file >> pixel;
    pixel /= 16;
  }
  return static_cast<bool>(file);
}

int classify_digits(const std::string& folder) {
  const npu::ModelSession session(npu::Model::load(folder + "/digits.tflite"));

  // The model takes and gives int8. With these formats, the device converts both ways.
  Picture picture{};
  std::array<float, 10> odds{};
  const npu::TensorFormat as_floats{.dtype = npu::dtype("float32")};
  const npu::Request request(session, {npu::Memory(picture, as_floats)},
                             {npu::Memory(odds, as_floats)});
  request.run();  // Keeps the cost of a first run out of the times.

  std::ifstream file(folder + "/digits.txt");
  int count = 0;
  int right = 0;
  for (int digit = 0; read_digit(file, digit, picture); ++count) {
    const auto start = std::chrono::steady_clock::now();
    request.run();
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    const auto answer = static_cast<int>(std::ranges::max_element(odds) - odds.begin());
    std::printf("a handwritten %d: the answer is %d (%3.0f%%) in %.1f us\n", digit, answer,
                100 * odds[answer], time.count());
    right += answer == digit ? 1 : 0;
  }
  if (count == 0) {
    std::fprintf(stderr, "cannot read a digit from %s/digits.txt\n", folder.c_str());
    return 1;
  }
  std::printf("%d of %d right, on device %s with instruction set %s\n", right, count,
              session.device_info().name, session.device_info().isa);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: npu-example-digits FOLDER, such as examples/digits\n");
    return 2;
  }
  try {
    return classify_digits(argv[1]);
  } catch (const npu::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
