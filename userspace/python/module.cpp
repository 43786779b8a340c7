// SPDX-License-Identifier: MIT
#define NPU_IMPORTS_NUMPY
#include "binding.h"

namespace npu::python {

nb::str to_str(std::string_view text) {
  return nb::borrow<nb::str>(
      own(PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace")));
}

nb::object own(void* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

std::string path_of(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0) {
    throw nb::python_error();
  }
  return nb::steal<nb::bytes>(encoded).c_str();
}

void set_error(const Error& error) {
  const nb::object raised =
      nb::module_::import_("npu._errors")
          .attr("from_status")(to_str(npu_status_name(error.status())), to_str(error.what()));
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
}

namespace {

void translate(const std::exception_ptr& exception, void* /*context*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    set_error(error);
  }
}

}  // namespace
}  // namespace npu::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace npu::python;
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  // Objects that a daemon thread or a traceback still holds at exit are no fault.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = npu_version();
  define_data_type(module);
  define_device(module);
  define_model(module);
  define_session(module);
}
