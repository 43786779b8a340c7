// SPDX-License-Identifier: MIT
#include <charconv>
#include <clocale>
#include <cstdio>

#include <npu/status.h>
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/error.h"
#include "tools/npu/options.h"
#include "tools/npu/terminal.h"

namespace npu::command {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongCall = 2;

// CLI11's own range checks print the limits of a double, and let NaN through.
CLI::Validator between(double lowest, double highest) {
  return {[=](const std::string& text) {
            double value = 0;
            std::from_chars(text.data(), text.data() + text.size(), value);
            if (value >= lowest && value <= highest) return std::string();
            return formatted("give a number from {} to {}, not {}", lowest, highest, text);
          },
          ""};
}

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", formatted("npu {}", npu_version()));
    add_inspecting_commands();
    add_running_commands();
    add_measuring_commands();
  }

  int run(int count, char** arguments) {
    try {
      app_.parse(count, arguments);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const auto chosen = app_.get_subcommands();
      if (chosen.empty()) {
        print_error(count > 1 ? formatted("\"{}\" is not a command", arguments[1])
                              : "name a command");
        std::fputs(app_.help().c_str(), stderr);
      } else {
        print_error(formatted("{}; see 'npu {} --help'", error.what(), chosen[0]->get_name()));
      }
      return kWrongCall;
    }
    return action_(options_);
  }

 private:
  using Action = int (*)(const Options&);

  void begin(const char* name, Action action, const char* description) {
    command_ = app_.add_subcommand(name, description);
    command_->callback([this, action] { action_ = action; });
    flag("--json", options_.json, "Report as JSON");
  }

  CLI::Option* flag(const char* name, bool& value, const char* description) {
    return command_->add_flag(name, value, description);
  }

  template <class Value>
  CLI::Option* option(const char* name, const char* placeholder, Value& value,
                      const char* description) {
    return command_->add_option(name, value, description)
        ->type_name(placeholder)
        ->allow_extra_args(name[0] != '-' && CLI::detail::is_mutable_container<Value>::value);
  }

  void add_dimensions(const std::vector<std::string>& assignments) {
    for (const std::string& text : assignments) {
      const size_t sign = text.rfind('=');
      const char* end = text.data() + text.size();
      int64_t value = 0;
      if (sign == std::string::npos ||
          std::from_chars(text.data() + sign + 1, end, value).ptr != end || value < 1) {
        throw CLI::ValidationError("--dim", "write a name and a number, such as height=224");
      }
      options_.dimensions.emplace_back(text.substr(0, sign), value);
    }
  }

  void takes_model() {
    option("MODEL", "", options_.model, "A .tflite, .onnx or .npu file")->required();
    option("--batch", "N", options_.batch, "The first axis of every input")->check(between(1, 1e9));
    command_
        ->add_option_function<std::vector<std::string>>(
            "--dim", [this](const auto& assignments) { add_dimensions(assignments); },
            "The value of a symbolic dimension; may be repeated")
        ->type_name("NAME=N")
        ->allow_extra_args(false);
    option("--select", "NAME", options_.selected_outputs,
           "Make this output or inner tensor the next output; may be repeated");
  }

  void takes_device() {
    option("--device", "embedded|PATH", options_.device,
           "By default $NPU_DEVICE, else the first NPU node, else embedded");
  }

  void takes_job() {
    takes_model();
    option("INPUT", "", options_.inputs,
           "A .npy file, picture or raw file for each input, in order or as NAME=FILE");
    takes_device();
    option("--threads", "N", options_.threads, "Cores to use")->check(between(1, 4096));
    option("--timeout", "SECONDS", options_.timeout_seconds, "The time limit of one run")
        ->check(between(1e-6, 1e6));
    flag("--convert", options_.convert, "Quantise float inputs, and shift between uint8 and int8");

    PictureOptions& picture = options_.picture;
    auto* pixels =
        option("--pixels", "SCALING", picture.pixels, "The values that pixels become")
            ->check(CLI::IsMember({"0..1", "-1..1", "0..255", "-128..127", "imagenet", "bytes"}));
    option("--mean", "M[,M,M]", picture.mean, "Or: (pixel - mean) / std, with pixels of 0..255")
        ->delimiter(',')
        ->check(between(-1e9, 1e9))
        ->excludes(pixels);
    option("--std", "S[,S,S]", picture.deviation, "See --mean")
        ->delimiter(',')
        ->check(between(1e-9, 1e9))
        ->excludes(pixels);
    flag("--bgr", picture.bgr, "The model takes blue first");
    flag("--letterbox", picture.letterbox, "Keep a picture's proportions, with a black border");
    option("--axes", "LETTERS", picture.axes, "The axes of a picture's input, such as NHW");
  }

  void takes_duration() {
    auto* seconds = option("--seconds", "S", options_.seconds, "How long to measure; 1 by default")
                        ->check(between(1e-3, 1e6));
    option("--runs", "N", options_.runs, "Or: how many runs to measure")
        ->check(between(1, 1e7))
        ->excludes(seconds);
  }

  void add_inspecting_commands() {
    begin("devices", show_devices, "List the devices");

    begin("info", show_info, "Describe a model; needs no device");
    takes_model();
    option("--device", "embedded|PATH", options_.device, "Give sizes for this device");
    option("--block", "N", options_.block, "Or: for this channel block")->check(between(1, 65536));
    flag("--dot", options_.dot, "Print the graph for Graphviz")->excludes("--json");

    begin("compile", compile_model, "Save a model as a .npu file");
    takes_model();
    option("-o,--output", "FILE", options_.destination, "The file to write")->required();
  }

  void add_running_commands() {
    begin("run", run_model, "Run a model on files, or on each file in a folder");
    takes_job();
    option("-o,--output", "DIR", options_.destination, "Write DIR/output_<i>.npy");
    flag("--dequantize", options_.dequantize, "Give quantised outputs as float32");
    option("--labels", "FILE", options_.labels, "Print the top classes; one name a line");
    option("--top", "K", options_.top, "How many classes to print")->check(between(1, 1e9));
    option("--dump", "DIR", options_.dump, "Write every operator's results as DIR/<name>.npy");

    begin("compare", compare_model, "Check outputs, layers or accuracy");
    takes_job();
    auto* against = command_->add_option_group("Against")->require_option(1);
    against
        ->add_option("--expected", options_.expected,
                     "A file for each output, in order or as NAME=FILE; or a folder of "
                     "expected_<i>.npy or output_<i>.npy")
        ->type_name("PATH");
    against->add_option("--layers", options_.layers, "Tensors named as 'run --dump' names them")
        ->type_name("DIR");
    against->add_option("--labels", options_.labels, "Class names; INPUT has a folder per class")
        ->type_name("FILE");
    option("--tolerance", "T", options_.tolerance,
           "Floats may be off by T x max(1, largest magnitude); 0.0001 by default")
        ->check(between(0, 1e9));
  }

  void add_measuring_commands() {
    begin("bench", bench_model, "Time whole runs; inputs are random unless given");
    takes_job();
    takes_duration();

    begin("profile", profile_model, "Time each operator; inputs are random unless given");
    takes_job();
    takes_duration();
    option("--trace", "FILE", options_.trace, "Write a trace for Perfetto");

    begin("top", show_top, "Show each process's use of the NPU nodes");
    option("--interval", "SECONDS", options_.interval_seconds, "Between reports; 1 by default")
        ->check(between(0.01, 1e6));
    option("-n,--count", "N", options_.count, "Stop after this many reports")
        ->check(between(1, 1e9));
  }

  CLI::App app_{"Inspect, run and measure models on the NPU, which is a device made of software.",
                "npu"};
  CLI::App* command_ = nullptr;
  Options options_;
  Action action_ = nullptr;
};

}  // namespace
}  // namespace npu::command

int main(int count, char** arguments) {
  using namespace npu::command;
  // Names in models are UTF-8, whatever the user's locale.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  try {
    const int status = CommandLine().run(count, arguments);
    flush_output();
    return status;
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return kFailed;
}
