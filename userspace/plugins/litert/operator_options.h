// SPDX-License-Identifier: MIT
#pragma once

#include <tflite/schema_generated.h>

#include <optional>

namespace npu::plugin {

namespace schema = tflite::schema;

struct OperatorOptions {
  schema::Options type = schema::Options::NONE;
  flatbuffers::Offset<void> table;
};

// Turns the parameters that LiteRT parsed for a builtin operator back into the file's table. Gives
// nothing for parameters that it does not know, since defaults in their place would be wrong.
std::optional<OperatorOptions> write_options(flatbuffers::FlatBufferBuilder& file,
                                             schema::Builtin code, const void* parameters);

}  // namespace npu::plugin
