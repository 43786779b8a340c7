// SPDX-License-Identifier: MIT
#include "arguments.h"

namespace npu::python {
namespace {

template <class... Values>
[[noreturn]] void refuse(const char* format, const Values&... values) {
  throw Error(NPU_INVALID_ARGUMENT, nb::str(format).format(values...).c_str());
}

nb::object to_array(nb::handle value) {
  const char* maker = nb::hasattr(value, "__dlpack__") ? "from_dlpack" : "asarray";
  return nb::module_::import_("numpy").attr(maker)(value);
}

// What owns an array's memory: the array itself, another one, or some other object.
nb::handle owner_of(nb::handle array) {
  while (PyArray_Check(array.ptr()) && PyArray_BASE(as_array(array)) != nullptr) {
    array = PyArray_BASE(as_array(array));
  }
  if (PyMemoryView_Check(array.ptr()) && PyMemoryView_GET_BASE(array.ptr()) != nullptr) {
    return PyMemoryView_GET_BASE(array.ptr());
  }
  return array;
}

// The bytes from an array's start that are surely its owner's.
uint64_t room_of(nb::handle object) {
  PyArrayObject* array = as_array(object);
  const nb::handle owner = owner_of(object);
  if (PyArray_Check(owner.ptr()) && PyArray_ISONESEGMENT(as_array(owner))) {
    return PyArray_BYTES(as_array(owner)) + PyArray_NBYTES(as_array(owner)) - PyArray_BYTES(array);
  }
  uint64_t room = PyArray_ITEMSIZE(array);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    room += (PyArray_DIM(array, axis) - 1) * std::max<npy_intp>(PyArray_STRIDE(array, axis), 0);
  }
  return room;
}

}  // namespace

std::span<std::byte> bytes_of(nb::handle object, bool writable, nb::object& view) {
  view = own(PyMemoryView_FromObject(object.ptr()));
  const Py_buffer* buffer = PyMemoryView_GET_BUFFER(view.ptr());
  if (PyBuffer_IsContiguous(buffer, 'C') == 0) {
    refuse("memory in a stated format must be contiguous; use numpy.ascontiguousarray");
  }
  if (writable && buffer->readonly != 0) refuse("an output's memory must be writable");
  return {static_cast<std::byte*>(buffer->buf), static_cast<size_t>(buffer->len)};
}

std::span<std::byte> bytes_of(nb::handle object, TensorInfo tensor, const TensorFormat& format,
                              bool writable, nb::object& view) {
  const npu_dtype stated = format.dtype == npu_dtype{} ? tensor.dtype() : format.dtype;
  if (PyArray_Check(object.ptr()) && (dtype_of(PyArray_DESCR(as_array(object))) != stated ||
                                      !PyArray_ISNOTSWAPPED(as_array(object)))) {
    refuse(
        "the format of {!r} is {}, but the array is {}; give the Format that dtype, or pass "
        "memoryview(array) for its raw bytes",
        to_str(tensor.name()), dtype_name(stated), object.attr("dtype"));
  }
  return bytes_of(object, writable, view);
}

nb::object make_array(npu_dtype type, std::span<const int64_t> shape) {
  return own(PyArray_SimpleNew(static_cast<int>(shape.size()), shape.data(), numpy_type(type)));
}

Interface::Interface(nb::handle model)
    : owner(nb::borrow(model)),
      model(nb::cast<const Model*>(model)),
      inputs(this->model->inputs()),
      outputs(this->model->outputs()) {}

Arguments::Arguments(const Interface& interface, std::span<PyObject* const> positional,
                     nb::handle named)
    : input_count_(interface.inputs.size()),
      values_(input_count_ + interface.outputs.size(), &memory_),
      bindings_(values_.size(), &memory_) {
  const auto given = positional.size();
  if (given == 1 && PyDict_Check(positional[0])) {
    take_named(interface, positional[0], false);
  } else {
    if (given > input_count_) {
      refuse("the model has {} inputs, but {} were given", input_count_, given);
    }
    for (size_t port = 0; port < given; ++port) {
      values_[port] = nb::borrow(positional[port]);
    }
  }
  if (named.is_valid()) take_named(interface, named, true);

  for (size_t port = 0; port < input_count_; ++port) bind_input(port, interface.inputs[port]);
  for (size_t port = input_count_; port < values_.size(); ++port) {
    const TensorInfo tensor = interface.outputs[port - input_count_];
    if (values_[port].is_valid() && !values_[port].is_none()) {
      bind_output(port, tensor);
    } else {
      make_output(port, tensor);
    }
  }
}

nb::list Arguments::results() const {
  const size_t count = values_.size() - input_count_;
  nb::object results = own(PyList_New(static_cast<Py_ssize_t>(count)));
  for (size_t index = 0; index < count; ++index) {
    PyList_SET_ITEM(results.ptr(), index, values_[input_count_ + index].inc_ref().ptr());
  }
  return nb::steal<nb::list>(results.release());
}

void Arguments::refresh() const {
  for (const auto& [copy, original] : copies_) {
    if (PyArray_CopyInto(as_array(copy), as_array(original)) != 0) throw nb::python_error();
  }
}

void Arguments::take_named(const Interface& interface, nb::handle named, bool has_options) {
  for (const auto [key, value] : nb::borrow<nb::dict>(named)) {
    const std::string name = nb::str(key).c_str();
    if (has_options && name == "convert") {
      convert_ = static_cast<bool>(nb::bool_(value));
    } else if (has_options && name == "dequantize") {
      dequantize_ = static_cast<bool>(nb::bool_(value));
    } else if (has_options && name == "out") {
      if (value.is_none()) continue;
      if (!PyList_Check(value.ptr()) || nb::len(value) != interface.outputs.size()) {
        refuse("out must be a list with an entry for each of the {} outputs",
               interface.outputs.size());
      }
      for (size_t index = 0; index < interface.outputs.size(); ++index) {
        values_[input_count_ + index] = value[index];
      }
    } else {
      nb::object& slot = values_[interface.model->find_input(name)];
      if (slot.is_valid()) refuse("input {!r} was given twice", name);
      slot = nb::borrow(value);
    }
  }
}

void Arguments::bind_input(size_t port, TensorInfo tensor) {
  nb::object& value = values_[port];
  if (!value.is_valid()) refuse("input {!r} is missing", to_str(tensor.name()));
  if (!PyArray_Check(value.ptr())) {
    if (bind_stated(port, tensor, false)) return;
    value = to_array(value);
  }
  // NumPy's arithmetic gives float64, and the device's real numbers are float32.
  const int number = PyArray_TYPE(as_array(value));
  const bool narrow = convert_ && number == NPY_FLOAT64 &&
                      (!tensor.scales().empty() || tensor.dtype().code == NPU_FLOAT);
  if (!narrow && bind_array(port, tensor, false)) return;
  constexpr int kDenseCopy = NPY_ARRAY_CARRAY | NPY_ARRAY_ENSURECOPY | NPY_ARRAY_FORCECAST;
  PyArray_Descr* native = PyArray_DescrFromType(narrow ? NPY_FLOAT32 : number);
  const nb::object copy = own(PyArray_FromArray(as_array(value), native, kDenseCopy));
  copies_.emplace_back(copy, std::exchange(value, copy));
  bind_array(port, tensor, false);
}

void Arguments::bind_output(size_t port, TensorInfo tensor) {
  if (bind_stated(port, tensor, true)) return;
  const nb::handle value = values_[port];
  if (!PyArray_Check(value.ptr()) || !PyArray_ISWRITEABLE(as_array(value)) ||
      !bind_array(port, tensor, true)) {
    refuse("output {!r} needs a writable NumPy array with no gaps, in native byte order",
           to_str(tensor.name()));
  }
}

void Arguments::make_output(size_t port, TensorInfo tensor) {
  const bool as_float = dequantize_ && !tensor.scales().empty();
  const npu_dtype type = as_float ? kFloat32 : tensor.dtype();
  values_[port] = make_array(type, tensor.shape());
  bindings_[port] = {.data = PyArray_DATA(as_array(values_[port])),
                     .size = tensor.elements() * (type.bits / 8),
                     .format = as_float ? keep({.dtype = type}) : nullptr};
}

bool Arguments::bind_stated(size_t port, TensorInfo tensor, bool writable) {
  if (!nb::isinstance<Binding>(values_[port])) return false;
  const auto& stated = nb::cast<const Binding&>(values_[port]);
  npu_binding& binding = bindings_[port];
  binding = {.format = keep(stated.format), .offset = stated.offset};
  if (nb::isinstance<Buffer>(stated.data)) {
    binding.buffer = nb::cast<const Buffer&>(stated.data).get();
    return true;
  }
  const std::span<std::byte> bytes =
      bytes_of(stated.data, tensor, stated.format, writable, views_.emplace_back());
  const uint64_t skipped = std::min<uint64_t>(stated.offset, bytes.size());
  binding = {bytes.data() + skipped, bytes.size() - skipped, binding.format};
  return true;
}

// False if the device cannot take the array as it lies.
bool Arguments::bind_array(size_t port, TensorInfo tensor, bool writable) {
  const nb::handle value = values_[port];
  PyArrayObject* array = as_array(value);
  const std::span<const int64_t> shape(PyArray_DIMS(array), PyArray_NDIM(array));
  if (!std::equal(shape.begin(), shape.end(), tensor.shape().begin(), tensor.shape().end())) {
    const bool only_batch = shape.size() > 1 && shape.size() == tensor->rank &&
                            std::equal(shape.begin() + 1, shape.end(), tensor->shape + 1);
    refuse("{!r} has shape {}, but the array has {}; give it that shape{}", to_str(tensor.name()),
           to_tuple(tensor.shape()), to_tuple(shape),
           only_batch ? ", or load the model with batch=" + std::to_string(shape[0]) : "");
  }
  const npu_dtype type = dtype_of(PyArray_DESCR(array));
  const bool own_type = type == tensor.dtype();
  if (!own_type && (type.bits == 0 || !(convert_ || (writable && dequantize_)))) {
    refuse("{!r} is {}, but the array is {}; {}", to_str(tensor.name()), dtype_name(tensor.dtype()),
           value.attr("dtype").attr("name"),
           tensor.scales().empty() || type.bits == 0
               ? "change its type with astype()"
               : "pass convert=True to convert by the tensor's quantisation");
  }
  if (!PyArray_ISNOTSWAPPED(array)) return false;

  npu_binding& binding = bindings_[port];
  binding = {PyArray_DATA(array), static_cast<uint64_t>(PyArray_NBYTES(array))};
  if (!PyArray_IS_C_CONTIGUOUS(array)) {
    binding.format =
        keep({.dtype = type,
              .strides = {PyArray_STRIDES(array), PyArray_STRIDES(array) + shape.size()}});
    // The device zeroes an output's gaps, which here would be someone else's elements.
    const uint64_t room = writable ? binding.size : room_of(value);
    if (npu_tensor_size(tensor.get(), binding.format, &binding.size) != NPU_OK ||
        binding.size > room) {
      return false;
    }
  } else if (!own_type) {
    binding.format = keep({.dtype = type});
  }
  const nb::handle owner = owner_of(value);
  if (!PyArray_CheckExact(owner.ptr()) && nb::isinstance<Buffer>(owner)) {
    const auto& buffer = nb::cast<const Buffer&>(owner);
    binding.buffer = buffer.get();
    binding.offset =
        static_cast<std::byte*>(std::exchange(binding.data, nullptr)) - buffer.as().data();
  }
  return true;
}

const npu_format* Arguments::keep(TensorFormat format) {
  Stated& stated = formats_.emplace_back(Stated{std::move(format)});
  stated.view = stated.format.view();
  return &stated.view;
}

}  // namespace npu::python
