// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <list>
#include <memory_resource>

#include "binding.h"

namespace npu::python {

// Memory whose format the caller states: anything with the buffer protocol, or a Buffer.
struct Binding {
  nb::object data;
  TensorFormat format;
  uint64_t offset = 0;
};

// A model's inputs and outputs, looked up once.
struct Interface {
  explicit Interface(nb::handle model);

  nb::object owner;
  const Model* model;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

// The bindings of one job, made from a call such as run(x, mask=m, dequantize=True). It keeps their
// memory alive.
class Arguments {
 public:
  // `named` is a dict, or null.
  Arguments(const Interface& interface, std::span<PyObject* const> positional, nb::handle named);
  Arguments(const Interface& interface, const nb::tuple& positional, nb::handle named)
      : Arguments(interface, {PySequence_Fast_ITEMS(positional.ptr()), positional.size()}, named) {}
  Arguments(const Arguments&) = delete;

  std::span<const npu_binding> inputs() const { return std::span(bindings_).first(input_count_); }
  std::span<const npu_binding> outputs() const {
    return std::span(bindings_).subspan(input_count_);
  }
  // The output arrays, in the model's order.
  nb::list results() const;
  // Takes in changes to the inputs that had to be copied.
  void refresh() const;

 private:
  struct Stated {
    TensorFormat format;
    npu_format view;
  };

  void take_named(const Interface& interface, nb::handle named, bool has_options);
  void bind_input(size_t port, TensorInfo tensor);
  void bind_output(size_t port, TensorInfo tensor);
  void make_output(size_t port, TensorInfo tensor);
  bool bind_stated(size_t port, TensorInfo tensor, bool writable);
  bool bind_array(size_t port, TensorInfo tensor, bool writable);
  const npu_format* keep(TensorFormat format);

  size_t input_count_;
  bool convert_ = false;
  bool dequantize_ = false;
  // A few ports need no allocation.
  std::array<std::byte, 512> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  std::pmr::vector<nb::object> values_;
  std::pmr::vector<npu_binding> bindings_;
  std::list<Stated> formats_;
  std::vector<nb::object> views_;
  // Each copy of an input, and its original.
  std::vector<std::pair<nb::object, nb::object>> copies_;
};

// The contiguous bytes of an object with the buffer protocol, which last as long as `view`.
std::span<std::byte> bytes_of(nb::handle object, bool writable, nb::object& view);

// The same for a tensor in `format`. An array must have the type that the format gives it.
std::span<std::byte> bytes_of(nb::handle object, TensorInfo tensor, const TensorFormat& format,
                              bool writable, nb::object& view);

// Dense and uninitialised.
nb::object make_array(npu_dtype type, std::span<const int64_t> shape);

}  // namespace npu::python
