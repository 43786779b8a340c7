// SPDX-License-Identifier: MIT
#include <nanobind/stl/array.h>

#include "arguments.h"

namespace npu::python {
namespace {

// It keeps its model alive.
struct Tensor : TensorInfo {
  nb::object model;
};

TensorFormat image_format(uint32_t pixel_format, std::array<uint32_t, 2> size, uint32_t flags,
                          std::array<uint32_t, 4> crop, std::array<float, 3> mean,
                          std::array<float, 3> deviation, std::array<uint8_t, 3> fill,
                          const std::array<std::array<uint64_t, 2>, 2>& planes,
                          const std::string& axes) {
  return {.dtype = {NPU_UINT, 8, 1},
          .axes = axes,
          .image = Image{static_cast<npu_pixel_format>(pixel_format),
                         size[0],
                         size[1],
                         flags,
                         {crop[0], crop[1], crop[2], crop[3]},
                         mean,
                         deviation,
                         fill,
                         {{{planes[0][0], planes[0][1]}, {planes[1][0], planes[1][1]}}}}};
}

nb::tuple mapping_fields(const Tensor& tensor, const TensorFormat& format) {
  const npu_image_mapping mapping = image_mapping(tensor, format);
  const npu_rectangle& window = mapping.window;
  return nb::make_tuple(nb::make_tuple(mapping.scale_x, mapping.scale_y),
                        nb::make_tuple(mapping.offset_x, mapping.offset_y),
                        nb::make_tuple(window.x, window.y, window.width, window.height));
}

nb::object convert(const Tensor& tensor, nb::handle data, TensorFormat from,
                   const TensorFormat& to) {
  if (PyArray_Check(data.ptr()) && from.dtype == npu_dtype{}) {
    from.dtype = dtype_of(PyArray_DESCR(as_array(data)));
  }
  nb::object source_view;
  const std::span<std::byte> source = bytes_of(data, tensor, from, false, source_view);
  const npu_geometry geometry = tensor.geometry(to);
  const int64_t size = static_cast<int64_t>(geometry.size);
  nb::object memory = make_array({NPU_UINT, 8, 1}, {&size, 1});
  void* start = PyArray_DATA(as_array(memory));
  {
    const WithoutGil released;
    tensor.convert(from, source, to, {static_cast<std::byte*>(start), geometry.size});
  }
  nb::object result = own(PyArray_New(&PyArray_Type, static_cast<int>(geometry.rank),
                                      geometry.extents, numpy_type(geometry.dtype),
                                      geometry.strides, start, 0, NPY_ARRAY_WRITEABLE, nullptr));
  PyArray_SetBaseObject(as_array(result), memory.release().ptr());
  return result;
}

nb::dict geometry_of(const Tensor& tensor, const TensorFormat& format) {
  const npu_geometry geometry = tensor.geometry(format);
  nb::dict fields;
  fields["dtype"] = geometry.dtype;
  fields["layout"] = to_str(geometry.layout);
  fields["extents"] = to_tuple(std::span(geometry.extents, geometry.rank));
  fields["strides"] = to_tuple(std::span(geometry.strides, geometry.rank));
  fields["size"] = geometry.size;
  return fields;
}

nb::dict dimensions_of(const Tensor& tensor, const std::optional<std::string>& axes) {
  const npu_dimensions dimensions = tensor.dimensions(axes ? axes->c_str() : nullptr);
  nb::dict fields;
  fields["batch"] = dimensions.batch;
  fields["height"] = dimensions.height;
  fields["width"] = dimensions.width;
  fields["channels"] = dimensions.channels;
  fields["elements_per_item"] = dimensions.elements_per_item;
  return fields;
}

// With one scale these are numbers, with one per index tuples, and with none None.
template <class Number>
nb::object one_or_many(std::span<const Number> values) {
  if (values.empty()) return nb::none();
  return values.size() == 1 ? nb::cast(values[0]) : to_tuple(values);
}

nb::dict summary_of(const std::vector<TensorInfo>& tensors) {
  const nb::str keys[] = {nb::str("shape"), nb::str("dtype"), nb::str("scale"),
                          nb::str("zero_point")};
  nb::dict summary;
  for (const TensorInfo& tensor : tensors) {
    nb::dict fields;
    fields[keys[0]] = to_tuple(tensor.shape());
    fields[keys[1]] = to_python(tensor.dtype());
    fields[keys[2]] = one_or_many(tensor.scales());
    fields[keys[3]] = one_or_many(tensor.zero_points());
    summary[to_str(tensor.name())] = fields;
  }
  return summary;
}

void make_format(TensorFormat* self, nb::handle type, const std::string& layout,
                 const std::string& axes, uint32_t block, uint32_t row_alignment,
                 uint64_t row_pitch, const nb::iterable& strides) {
  TensorFormat format{
      type.is_none() ? npu_dtype{} : to_dtype(type), layout, axes, block, row_alignment, row_pitch};
  for (const nb::handle stride : strides) format.strides.push_back(nb::cast<int64_t>(stride));
  new (self) TensorFormat(std::move(format));
}

void define_tensor(nb::module_& module) {
  nb::class_<TensorFormat>(module, "Format")
      .def("__init__", make_format, "dtype"_a = nb::none(), "layout"_a = "", nb::kw_only(),
           "axes"_a = "", "block"_a = 0, "row_alignment"_a = 0, "row_pitch"_a = 0,
           "strides"_a = nb::tuple())
      .def_static("_of_image", image_format);

  nb::class_<Binding>(module, "Binding")
      .def(nb::init<nb::object, TensorFormat, uint64_t>(), "data"_a, "format"_a = TensorFormat(),
           "offset"_a = 0)
      .def_ro("data", &Binding::data);

  nb::class_<Tensor>(module, "Tensor")
      .def("_image_mapping", mapping_fields)
      .def_prop_ro("name", [](const Tensor& self) { return to_str(self.name()); })
      .def_prop_ro("signature_name",
                   [](const Tensor& self) { return to_str(self.signature_name()); })
      .def_prop_ro("axes", [](const Tensor& self) { return to_str(self.axes()); })
      .def_prop_ro("dtype", [](const Tensor& self) { return self.dtype(); })
      .def_prop_ro("shape", [](const Tensor& self) { return to_tuple(self.shape()); })
      .def_prop_ro("strides", [](const Tensor& self) { return to_tuple(self.strides()); })
      .def_prop_ro("elements", [](const Tensor& self) { return self.elements(); })
      .def_prop_ro("scale", [](const Tensor& self) { return one_or_many(self.scales()); })
      .def_prop_ro("zero_point", [](const Tensor& self) { return one_or_many(self.zero_points()); })
      .def_prop_ro("constant", [](const Tensor& self) { return self->constant; })
      .def_prop_ro("fix_point", [](const Tensor& self) { return self.fix_point(); })
      .def_prop_ro("quantized_axis",
                   [](const Tensor& self) {
                     return self->quantized_axis < 0 ? nb::none() : nb::cast(self->quantized_axis);
                   })
      .def_prop_ro("dimension_names",
                   [](const Tensor& self) {
                     nb::list names;
                     for (const char* name : std::span(self->dimension_names, self->rank)) {
                       names.append(to_str(name));
                     }
                     return nb::tuple(names);
                   })
      .def("dimensions", dimensions_of, "axes"_a = nb::none())
      .def(
          "size", [](const Tensor& self, const TensorFormat& format) { return self.size(format); },
          "format"_a = TensorFormat())
      .def("geometry", geometry_of, "format"_a = TensorFormat())
      .def("convert", convert, "data"_a, "source"_a = TensorFormat(), "to"_a = TensorFormat())
      .def("__repr__", [](const Tensor& self) {
        return nb::str("<npu.Tensor {!r} {} {}>")
            .format(to_str(self.name()), dtype_name(self.dtype()), to_tuple(self.shape()));
      });
}

void load_model(Model* self, nb::handle source, int64_t batch, nb::handle dimensions,
                bool allow_unrunnable) {
  ModelOptions options{batch, {}, 0};
  if (allow_unrunnable) options.flags = NPU_MODEL_ALLOW_UNRUNNABLE;
  if (!dimensions.is_none()) {
    for (const nb::handle name : dimensions) {
      options.dimensions.emplace_back(nb::str(name).c_str(), nb::cast<int64_t>(dimensions[name]));
    }
  }
  nb::object view;
  const bool in_memory = PyObject_CheckBuffer(source.ptr()) != 0;
  const auto bytes = in_memory ? bytes_of(source, false, view) : std::span<std::byte>();
  const std::string path = in_memory ? "" : path_of(source);
  const WithoutGil released;
  new (self) Model(in_memory ? Model::load_memory(bytes, options) : Model::load(path, options));
}

using Self = nb::pointer_and_handle<Model>;

nb::list wrap(Self self, const std::vector<TensorInfo>& tensors) {
  nb::list list;
  for (const TensorInfo& tensor : tensors) list.append(Tensor{tensor, nb::borrow(self.h)});
  return list;
}

nb::list tensors_of(Self self) {
  std::vector<TensorInfo> tensors;
  tensors.reserve(self.p->info().tensor_count);
  while (tensors.size() < self.p->info().tensor_count) {
    tensors.push_back(self.p->tensor(tensors.size()));
  }
  return wrap(self, tensors);
}

nb::list operators_of(const Model& model) {
  nb::list list;
  for (uint32_t index = 0; index < model.info().operator_count; ++index) {
    const npu_operator& each = model.operator_at(index);
    nb::dict fields;
    fields["type"] = to_str(each.type);
    fields["name"] = to_str(each.name);
    fields["source_type"] = to_str(each.source_type);
    fields["inputs"] = to_tuple(std::span(each.inputs, each.input_count));
    fields["outputs"] = to_tuple(std::span(each.outputs, each.output_count));
    fields["macs"] = each.macs;
    fields["bytes"] = each.bytes;
    list.append(fields);
  }
  return list;
}

nb::dict footprint_of(const Model& model, const Device* device) {
  const npu_footprint footprint = device != nullptr ? model.footprint(*device) : model.footprint();
  nb::dict fields;
  fields["packed_weight_bytes"] = footprint.packed_weight_bytes;
  fields["scratch_bytes"] = footprint.scratch_bytes;
  fields["state_bytes"] = footprint.state_bytes;
  return fields;
}

Model with_outputs(const Model& model, const nb::args& names) {
  std::vector<std::string> list;
  for (const nb::handle name : names) list.emplace_back(nb::str(name).c_str());
  return model.with_outputs(list);
}

}  // namespace

void define_model(nb::module_& module) {
  define_tensor(module);
  nb::class_<Model>(module, "Model")
      .def("__init__", load_model, "source"_a, nb::kw_only(), "batch"_a = 0,
           "dimensions"_a = nb::none(), "allow_unrunnable"_a = false)
      .def_prop_ro("inputs", [](Self self) { return wrap(self, self.p->inputs()); })
      .def_prop_ro("outputs", [](Self self) { return wrap(self, self.p->outputs()); })
      .def_prop_ro("tensors", tensors_of)
      .def_prop_ro("operators", operators_of)
      .def_prop_ro("macs", [](const Model& self) { return self.info().macs; })
      .def_prop_ro("weight_bytes", [](const Model& self) { return self.info().weight_bytes; })
      .def_prop_ro("refusal",
                   [](const Model& self) -> nb::object {
                     if (self.info().refusal == nullptr) return nb::none();
                     return to_str(self.info().refusal);
                   })
      .def("input_info", [](const Model& self) { return summary_of(self.inputs()); })
      .def("output_info", [](const Model& self) { return summary_of(self.outputs()); })
      .def("find_input", &Model::find_input, "name"_a)
      .def("find_output", &Model::find_output, "name"_a)
      .def("search_input", &Model::search_input, "fragment"_a)
      .def("search_output", &Model::search_output, "fragment"_a)
      .def("footprint", footprint_of, "device"_a = nb::none())
      .def("with_outputs", with_outputs)
      .def("save", [](const Model& self, nb::handle path) { self.save(path_of(path)); }, "path"_a);
}

}  // namespace npu::python
