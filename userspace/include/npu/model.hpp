// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <npu/model.h>
#include <npu/device.hpp>
#include <npu/status.hpp>
#include <npu/tensor.hpp>

namespace npu {
inline namespace v0 {

// As npu_model_options.
struct ModelOptions {
  int64_t batch = 0;
  std::vector<std::pair<std::string, int64_t>> dimensions{};
  uint32_t flags = 0;
};

class Model : public Owner<npu_model, npu_model_destroy> {
 public:
  using Owner::Owner;

  static Model load(const std::string& path, const ModelOptions& options = {}) {
    return load_with(options, npu_model_load, path.c_str());
  }
  static Model load_fd(int fd, const ModelOptions& options = {}) {
    return load_with(options, npu_model_load_fd, fd);
  }
  static Model load_memory(std::span<const std::byte> bytes, const ModelOptions& options = {}) {
    return load_with(options, npu_model_load_memory, bytes.data(), bytes.size());
  }

  void save(const std::string& path) const { check(npu_model_save(get(), path.c_str())); }

  Model with_outputs(const std::vector<std::string>& names) const {
    std::vector<const char*> pointers;
    pointers.reserve(names.size());
    for (const std::string& name : names) pointers.push_back(name.c_str());
    return Model(make(npu_model_with_outputs, get(), pointers.data(), pointers.size()));
  }
  Model with_output_tensors(const std::vector<uint32_t>& ids) const {
    return Model(make(npu_model_with_output_tensors, get(), ids.data(), ids.size()));
  }

  const npu_model_info& info() const { return *npu_model_get_info(get()); }

  // With no device, for the embedded one.
  npu_footprint footprint(const Device& device = {}) const {
    npu_footprint footprint{};
    footprint.struct_size = sizeof footprint;
    check(npu_model_footprint(get(), device.get(), &footprint));
    return footprint;
  }

  TensorInfo input(size_t index) const { return TensorInfo(item(npu_model_input, index)); }
  TensorInfo output(size_t index) const { return TensorInfo(item(npu_model_output, index)); }
  TensorInfo input(const std::string& name) const { return input(find_input(name)); }
  TensorInfo output(const std::string& name) const { return output(find_output(name)); }
  std::vector<TensorInfo> inputs() const { return tensors(npu_model_input, info().input_count); }
  std::vector<TensorInfo> outputs() const { return tensors(npu_model_output, info().output_count); }

  size_t find_input(const std::string& name) const { return index_of(npu_model_find_input, name); }
  size_t find_output(const std::string& name) const {
    return index_of(npu_model_find_output, name);
  }
  size_t search_input(const std::string& fragment) const {
    return index_of(npu_model_search_input, fragment);
  }
  size_t search_output(const std::string& fragment) const {
    return index_of(npu_model_search_output, fragment);
  }

  TensorInfo tensor(size_t id) const { return TensorInfo(item(npu_model_tensor, id)); }
  const npu_operator& operator_at(size_t index) const { return item(npu_model_operator, index); }

 private:
  template <class Item>
  using Getter = npu_status (*)(const npu_model*, size_t, const Item**);

  template <class Function, class... Source>
  static Model load_with(const ModelOptions& options, Function function, Source... source) {
    std::vector<npu_dimension_value> values;
    values.reserve(options.dimensions.size());
    for (const auto& [name, value] : options.dimensions) values.push_back({name.c_str(), value});
    const npu_model_options view{sizeof view, options.flags, options.batch, values.data(),
                                 values.size()};
    return Model(make(function, source..., &view));
  }

  template <class Item>
  const Item& item(Getter<Item> getter, size_t index) const {
    const Item* result = nullptr;
    check(getter(get(), index, &result));
    return *result;
  }

  std::vector<TensorInfo> tensors(Getter<npu_tensor> getter, size_t count) const {
    std::vector<TensorInfo> result;
    result.reserve(count);
    for (size_t index = 0; index < count; ++index) result.emplace_back(item(getter, index));
    return result;
  }

  size_t index_of(npu_status (*finder)(const npu_model*, const char*, size_t*),
                  const std::string& text) const {
    size_t index = 0;
    check(finder(get(), text.c_str(), &index));
    return index;
  }
};

}  // namespace v0
}  // namespace npu
