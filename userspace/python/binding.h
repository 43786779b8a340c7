// SPDX-License-Identifier: MIT
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#define PY_ARRAY_UNIQUE_SYMBOL npu_numpy
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#ifndef NPU_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <unistd.h>

#include <algorithm>
#include <npu/npu.hpp>
#include <optional>
#include <vector>

namespace npu::python {

namespace nb = nanobind;
using namespace nb::literals;

// In module.cpp.
// Text from a model need not be UTF-8.
nb::str to_str(std::string_view text);
// Takes a new reference from Python's C API, or raises its error.
nb::object own(void* object);
std::string path_of(nb::handle path);
// Makes it Python's current exception.
void set_error(const Error& error);

inline PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

template <class Range>
nb::tuple to_tuple(const Range& range) {
  nb::list items;
  for (const auto& item : range) items.append(item);
  return nb::tuple(items);
}

// Lets other Python threads run during its scope.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // An exiting interpreter unwinds its daemon threads from here, which would abort it.
      while (true) ::pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

// Calls attempt(nanoseconds) without the GIL until it returns true, and lets Ctrl-C in between.
// Returns false if `seconds` pass first.
template <class Attempt>
bool wait_until(std::optional<double> seconds, const Attempt& attempt) {
  constexpr Duration kSlice = std::chrono::milliseconds(50);
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    const double left = seconds ? std::clamp(*seconds - spent.count(), 0.0, 1.0) : 1.0;
    const Duration slice = std::min(kSlice, Duration(static_cast<int64_t>(left * 1e9)));
    {
      const WithoutGil released;
      if (attempt(slice)) return true;
    }
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!(left > 0)) return false;
  }
}

// In data_type.cpp.
inline constexpr npu_dtype kFloat32{NPU_FLOAT, 32, 1};
// From a DataType, a string, or anything that numpy.dtype takes.
npu_dtype to_dtype(nb::handle type);
// Of an array's elements; all zero if libnpu has no such type.
npu_dtype dtype_of(PyArray_Descr* descriptor);
// NumPy's number for the type; fails if it has none.
int numpy_type(npu_dtype type);
// NumPy's dtype if it has one, and otherwise a DataType.
nb::object to_python(npu_dtype type);
void define_data_type(nb::module_& module);

// In model.cpp.
void define_model(nb::module_& module);
// In device.cpp.
void define_device(nb::module_& module);
// In session.cpp.
void define_session(nb::module_& module);

}  // namespace npu::python
