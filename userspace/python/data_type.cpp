// SPDX-License-Identifier: MIT
#include <bit>

#include "binding.h"

namespace npu::python {
namespace {

npu_dtype parse(nb::handle text) {
  Py_ssize_t size = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (characters == nullptr) throw nb::python_error();
  if (std::string_view(characters).size() != static_cast<size_t>(size)) {
    throw Error(NPU_INVALID_ARGUMENT, "the name of a data type cannot hold a NUL");
  }
  npu_dtype type{};
  check(npu_dtype_parse(characters, &type));
  return type;
}

uint64_t size_of(npu_dtype type, uint64_t count) {
  uint64_t size = 0;
  check(npu_dtype_size(type, count, &size));
  return size;
}

int find_numpy_type(npu_dtype type) {
  static constexpr int kTypes[][4] = {{NPY_INT8, NPY_INT16, NPY_INT32, NPY_INT64},
                                      {NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_UINT64},
                                      {NPY_NOTYPE, NPY_HALF, NPY_FLOAT32, NPY_FLOAT64}};
  if (type == npu_dtype{NPU_BOOL, 8, 1}) return NPY_BOOL;
  const bool listed = type.code <= NPU_FLOAT && type.lanes == 1 &&
                      (type.bits == 8 || type.bits == 16 || type.bits == 32 || type.bits == 64);
  return listed ? kTypes[type.code][std::countr_zero(type.bits) - 3] : NPY_NOTYPE;
}

}  // namespace

npu_dtype dtype_of(PyArray_Descr* descriptor) {
  const auto bits = static_cast<uint8_t>(8 * PyDataType_ELSIZE(descriptor));
  const int number = descriptor->type_num;
  if (PyTypeNum_ISBOOL(number)) return {NPU_BOOL, 8, 1};
  if (PyTypeNum_ISSIGNED(number)) return {NPU_INT, bits, 1};
  if (PyTypeNum_ISUNSIGNED(number)) return {NPU_UINT, bits, 1};
  if (PyTypeNum_ISFLOAT(number) && number != NPY_LONGDOUBLE) return {NPU_FLOAT, bits, 1};
  // Other packages add types such as bfloat16, under the names that we use.
  npu_dtype type{};
  const nb::str name(nb::handle(reinterpret_cast<PyObject*>(descriptor)).attr("name"));
  return npu_dtype_parse(name.c_str(), &type) == NPU_OK ? type : npu_dtype{};
}

npu_dtype to_dtype(nb::handle type) {
  if (PyUnicode_Check(type.ptr())) return parse(type);
  nb::object descriptor = nb::borrow(type);
  if (!PyArray_DescrCheck(type.ptr())) {
    if (nb::isinstance<npu_dtype>(type)) return nb::cast<npu_dtype>(type);
    // NumPy would take it for float64.
    if (type.is_none()) throw nb::type_error("None is not a data type");
    descriptor = nb::module_::import_("numpy").attr("dtype")(type);
  }
  const npu_dtype found = dtype_of(reinterpret_cast<PyArray_Descr*>(descriptor.ptr()));
  return found.bits != 0 ? found : parse(descriptor.attr("name"));
}

int numpy_type(npu_dtype type) {
  const int number = find_numpy_type(type);
  if (number != NPY_NOTYPE) return number;
  throw Error(NPU_INVALID_ARGUMENT, ("NumPy has no type " + dtype_name(type)).c_str());
}

nb::object to_python(npu_dtype type) {
  const int number = find_numpy_type(type);
  return number == NPY_NOTYPE ? nb::cast(type) : own(PyArray_DescrFromType(number));
}

void define_data_type(nb::module_& module) {
  nb::class_<npu_dtype>(module, "DataType", nb::is_final())
      .def("__init__", [](npu_dtype* self, nb::handle type) { *self = to_dtype(type); })
      .def_ro("code", &npu_dtype::code)
      .def_ro("bits", &npu_dtype::bits)
      .def_ro("lanes", &npu_dtype::lanes)
      // NumPy looks for this, so a DataType serves wherever a dtype does.
      .def_prop_ro("dtype",
                   [](npu_dtype self) { return own(PyArray_DescrFromType(numpy_type(self))); })
      .def("size", size_of, "count"_a = 1)
      .def("__str__", dtype_name)
      .def("__repr__", [](npu_dtype self) { return "DataType('" + dtype_name(self) + "')"; })
      .def(
          "__eq__", [](npu_dtype self, npu_dtype other) { return self == other; },
          nb::is_operator())
      .def("__hash__", [](npu_dtype self) { return std::bit_cast<uint32_t>(self); })
      .def("__reduce__", [](nb::handle self) {
        return nb::make_tuple(self.type(), nb::make_tuple(nb::str(self)));
      });
}

}  // namespace npu::python
