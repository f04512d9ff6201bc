#include "program.hpp"

#include <CLI/CLI.hpp>

#include "base/os/process.hpp"
#include "base/paths.hpp"
#include "commands.hpp"

namespace redpoll::cli {
namespace {

constexpr const char* kStatuses = R"(Exit status:
  0  Success
  1  An error in the model, an input or a file, or a limit was reached
  2  Wrong usage
  3  The model needs something that Redpoll lacks
  4  verify found a difference, or some files of a folder failed)";

struct Command {
  const char* name;
  Status (*action)(const Arguments&);
  void (*add_options)(CLI::App&, Arguments&);
  const char* help;
  const char* example;
};

CLI::Option* add_path(CLI::App& command, const char* name, std::filesystem::path& path, const char* help) {
  return command.add_option_function<std::string>(
      name, [&path](const std::string& text) { path = path_from(text); }, help);
}

void add_common_options(CLI::App& command, Arguments& arguments) {
  Options& options = arguments.options;
  add_path(command, "model", arguments.model, "An ONNX, TFLite, MNN or GGUF file")->required();
  command.add_option("inputs", arguments.inputs,
                     "NAME=FILE for each input, or FILE for the only one: .npy, .npz, an image or a sound");
  command.add_flag("--json", arguments.json, "Print one JSON object");
  command.add_option("-t,--threads", options.threads, "The most threads to use (default: the physical cores)")
      ->check(CLI::Range(1, 1 << 16))
      ->option_text("N");
  command.add_option("--output", options.outputs, "A tensor to give in place of the model's outputs; may repeat")
      ->option_text("NAME")
      ->allow_extra_args(false);
  command.add_option("--signature", options.signature, "One of a TFLite file's signatures")->option_text("NAME");
  command.add_option("-d,--device", options.device, "Where to run; `redpoll devices` lists the names (default: cpu)")
      ->option_text("cpu|gpu|gpu:NAME");
  static const std::map<std::string, Precision> precisions{
      {"f32", Precision::kFloat32}, {"bf16", Precision::kBFloat16}, {"f16", Precision::kFloat16}};
  command
      .add_option_function<std::string>(
          "--precision", [&options](const std::string& name) { options.precision = precisions.at(name); },
          "With bf16, products may round their operands. With f16, a GPU stores halves (default: f32)")
      ->check(CLI::IsMember(precisions))
      ->option_text("f32|bf16|f16");
  command.add_option("--memory-limit", options.memory_limit, "Such as 512MiB")
      ->transform(CLI::AsSizeValue(true))
      ->option_text("SIZE");
}

void add_media_options(CLI::App& command, MediaOptions& media) {
  constexpr int kMaxSide = 1 << 15;
  const auto grouped = [](CLI::Option* option, const char* value) {
    return option->group("Images and sounds")->option_text(value)->allow_extra_args(false);
  };
  grouped(command.add_option("--resize", media.size, "The size of images (default: the model's, or else their own)"),
          "HxW")
      ->delimiter('x')
      ->check(CLI::Range(1, kMaxSide));
  grouped(command.add_flag("--crop", media.crop, "Keep the proportions and the middle, rather than stretch"), "");
  grouped(command.add_option("--layout", media.layout, "Where the channels go (default: told from the shape)"),
          "nchw|nhwc")
      ->transform(CLI::IsMember({"nchw", "nhwc"}, CLI::ignore_case));
  grouped(command.add_flag("--bgr", media.bgr, "Put blue first"), "");
  grouped(command.add_option("--scale", media.scale,
                             "Multiplies levels of 0 to 255 (default: 1/255), or samples of -1 to 1"),
          "X");
  grouped(command.add_option("--mean", media.mean, "Is then subtracted: one number, or one for each channel"), "X,Y,Z")
      ->delimiter(',');
  grouped(command.add_option("--std", media.deviation, "Then divides, in the same way"), "X,Y,Z")
      ->delimiter(',')
      ->check(CLI::PositiveNumber);
  grouped(command.add_option("--sample-rate", media.sample_rate, "Refuse sounds of any other rate"), "HZ")
      ->check(CLI::PositiveNumber);
  command.final_callback([&media] {
    if (media.size.size() > 2) throw CLI::ValidationError("--resize", "takes a height and a width");
    if (media.size.size() == 1) media.size.push_back(media.size[0]);
  });
}

void add_size_option(CLI::App& command, Arguments& arguments) {
  command
      .add_option("-s,--size", arguments.sizes,
                  "For inputs that are made up: a size that varies (batch=8), or a shape (image=1x3x224x224)")
      ->option_text("NAME=N")
      ->allow_extra_args(false);
}

void add_inspect_options(CLI::App& command, Arguments& arguments) {
  add_size_option(command, arguments);
  add_path(command, "--graph", arguments.graph, "Write the file's own graph, for Graphviz")->option_text("FILE");
  add_path(command, "--plan", arguments.plan, "Write the graph after optimisation, for Graphviz")->option_text("FILE");
}

void add_run_options(CLI::App& command, Arguments& arguments) {
  add_path(command, "-o,--folder", arguments.folder,
           "Where to write the outputs (default: here, or nowhere with --top)")
      ->option_text("FOLDER");
  command.add_option("-k,--top", arguments.top, "Show the best classes of the first output")
      ->check(CLI::Range(1, INT32_MAX))
      ->option_text("K");
  add_path(command, "--labels", arguments.labels, "A text file that names one class on each line")->option_text("FILE");
  command.add_flag("--progress", arguments.progress, "Show a folder's progress bar even where there is no terminal");
}

void add_verify_options(CLI::App& command, Arguments& arguments) {
  add_size_option(command, arguments);
  command
      .add_option("--against", arguments.against,
                  "Another engine's tensors, by their names in the model: FILE.npz or NAME=FILE.npy; may repeat")
      ->option_text("FILE")
      ->allow_extra_args(false);
  command.add_option("--tolerance", arguments.tolerance, "The greatest relative L2 error (default: 0.001)")
      ->check(CLI::NonNegativeNumber)
      ->option_text("X");
}

void add_bench_options(CLI::App& command, Arguments& arguments) {
  add_size_option(command, arguments);
  command.add_option("--seconds", arguments.seconds, "How long to measure")->capture_default_str();
}

void add_profile_options(CLI::App& command, Arguments& arguments) {
  add_bench_options(command, arguments);
  add_path(command, "--trace", arguments.trace, "Also write a Chrome trace of one run")->option_text("FILE");
}

constexpr Command kCommands[] = {
    {"inspect", inspect, add_inspect_options, "Show what a model takes, gives, holds, costs and lacks",
     "inspect model.onnx --size batch=8 --plan plan.dot"},
    {"run", run, add_run_options, "Run a model on files, or on each file of a folder",
     "run model.tflite photos --top 3 --labels labels.txt"},
    {"verify", verify, add_verify_options, "Compare the results with the plain evaluation's, or with another engine's",
     "verify model.onnx inputs.npz --against outputs.npz"},
    {"bench", bench, add_bench_options, "Time a model", "bench model.onnx --size batch=8 --threads 1"},
    {"profile", profile, add_profile_options, "Time each step of a model", "profile model.mnn --trace trace.json"},
};

Status parse_and_run(std::span<const std::string> words, Arguments& arguments) {
  if (!words.empty() && words[0] == "chat") return chat(words.subspan(1));
  CLI::App app("Runs neural network files as they are.", "redpoll");
  app.set_version_flag("--version", std::string(version()));
  app.require_subcommand(1);
  app.footer(kStatuses);
  for (const Command& entry : kCommands) {
    CLI::App& command = *app.add_subcommand(entry.name, entry.help);
    command.footer(std::string("Example:\n  redpoll ") + entry.example + "\n\n" + kStatuses);
    add_common_options(command, arguments);
    entry.add_options(command, arguments);
    add_media_options(command, arguments.media);
  }
  app.add_subcommand("devices", "List where models can run")
      ->add_flag("--json", arguments.json, "Print one JSON object");
  // For the list in --help.
  app.add_subcommand("chat", "Talk with a language model")->callback([] {
    throw CLI::ValidationError("chat", "must be the first argument");
  });
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes a list from its end.
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Status::kSuccess : Status::kUsageError;
  }
  if (app.got_subcommand("devices")) return list_devices(arguments);
  return std::ranges::find_if(kCommands, [&](const Command& entry) { return app.got_subcommand(entry.name); })
      ->action(arguments);
}

}  // namespace

int run_program(std::span<const std::string> words) {
  const Utf8Terminal terminal;
  Arguments arguments;
  try {
    return static_cast<int>(parse_and_run(words, arguments));
  } catch (const std::exception&) {
    return static_cast<int>(report_failure(arguments));
  }
}

}  // namespace redpoll::cli
