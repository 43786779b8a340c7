// SPDX-License-Identifier: MIT
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <nlohmann/json_fwd.hpp>

namespace npu::command {

// A JSON value to print, which keeps the slow nlohmann header in one file. Copies share the value.
class Json {
 public:
  using Fields = std::initializer_list<std::pair<const char*, Json>>;

  Json();
  Json(bool value);
  Json(int64_t value);
  Json(double value);
  Json(std::string_view text);
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(std::integral auto value) : Json(static_cast<int64_t>(value)) {}
  template <class Value>
  Json(const std::optional<Value>& value) : Json(value ? Json(*value) : Json()) {}

  static Json object(Fields fields);
  static Json array();
  static Json array(const auto& range) {
    Json list = array();
    for (const auto& item : range) list.push(item);
    return list;
  }

  void set(Fields fields);
  void push(const Json& item);

  // ASCII, on one line.
  std::string text() const;
  void print() const;

 private:
  std::shared_ptr<nlohmann::ordered_json> value_;
};

}  // namespace npu::command
