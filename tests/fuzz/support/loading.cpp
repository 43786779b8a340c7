// SPDX-License-Identifier: MIT
#include "firmware/program/checker.h"
#include "tests/fuzz/support/execution.h"
#include "tests/fuzz/support/target.h"
#include "userspace/runtime/model.h"

namespace npu::fuzz {

void load_and_run(const Bytes& file) {
  // No byte of a model is spare, so its size chooses the options.
  const CompileOptions options{.batch = file.view.size() % 5 == 0 ? 2 : 0};
  const bool allow_unrunnable = file.view.size() % 3 == 0;
  std::shared_ptr<const runtime::Model> model;
  if (!accepts([&] { model = runtime::Model::load(file, options, allow_unrunnable); })) return;
  accepts([&] { model->tensor(0); });
  if (!accepts([&] { model->verified_program(); })) return;
  expect(accepts([&] { check_program(model->program()); }), "a loaded model passes the checker");
  execute(model->program());
}

}  // namespace npu::fuzz
