// SPDX-License-Identifier: MIT
#include "tools/npu/json.h"

#include <cstdio>

#include <nlohmann/json.hpp>

namespace npu::command {

using Value = nlohmann::ordered_json;

Json::Json() : value_(std::make_shared<Value>()) {}

Json::Json(bool value) : Json() {
  *value_ = value;
}

Json::Json(int64_t value) : Json() {
  *value_ = value;
}

Json::Json(double value) : Json() {
  *value_ = value;
}

Json::Json(std::string_view text) : Json() {
  *value_ = text;
}

Json Json::object(Fields fields) {
  Json json;
  json.set(fields);
  return json;
}

Json Json::array() {
  Json json;
  *json.value_ = Value::value_t::array;
  return json;
}

void Json::set(Fields fields) {
  for (const auto& [key, field] : fields) (*value_)[key] = *field.value_;
}

void Json::push(const Json& item) {
  value_->push_back(*item.value_);
}

std::string Json::text() const {
  return value_->dump(-1, ' ', true, Value::error_handler_t::replace);
}

void Json::print() const {
  std::puts(text().c_str());
}

}  // namespace npu::command
