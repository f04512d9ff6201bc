#include <CLI/CLI.hpp>

#include <iostream>

#include "commands.hpp"

namespace {

using redpoll::cli::Arguments;

constexpr int kFailure = 1;
constexpr int kUsageError = 2;

CLI::App* add_command(CLI::App& app, const char* name, const char* help, Arguments& arguments,
                      void (*action)(const Arguments&)) {
  CLI::App* command = app.add_subcommand(name, help)->callback([&arguments, action] { action(arguments); });
  command->add_option("model", arguments.model, "The model file")->required();
  command
      ->add_option("--output", arguments.options.outputs,
                   "A tensor to give in place of the model's outputs; may repeat")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command->add_option("--signature", arguments.options.signature, "One of a TFLite file's signatures")
      ->type_name("NAME");
  command->add_option("--memory-limit", arguments.options.memory_limit, "Such as 512MiB")
      ->transform(CLI::AsSizeValue(true))
      ->option_text("SIZE");
  return command;
}

void add_run_options(CLI::App* command, Arguments& arguments) {
  command->add_option("inputs", arguments.inputs, "NAME=FILE.npy for each input, or FILE.npy for the only one");
  command->add_option("-t,--threads", arguments.options.threads, "The most threads to use (default: every core)")
      ->check(CLI::Range(1, 1 << 16))
      ->option_text("N");
}

int run_program(int argc, char** argv) {
  CLI::App app("Runs neural network files as they are.", "redpoll");
  app.set_version_flag("--version", std::string(redpoll::version()));
  app.require_subcommand(1);
  Arguments arguments;

  add_command(app, "inspect", "Show a model's inputs, outputs and operators", arguments, redpoll::cli::inspect);

  CLI::App* run =
      add_command(app, "run", "Run a model, and write each output as a .npy file", arguments, redpoll::cli::run);
  add_run_options(run, arguments);
  run->add_option("-o,--folder", arguments.folder, "Where to write the outputs")->capture_default_str();

  CLI::App* bench = add_command(app, "bench", "Time a model, making up the inputs that are not given", arguments,
                                redpoll::cli::bench);
  CLI::App* profile =
      add_command(app, "profile", "Time each step of a model, in the same way", arguments, redpoll::cli::profile);
  profile->add_option("--trace", arguments.trace, "Also write a Chrome trace of one run")->type_name("FILE");
  for (CLI::App* command : {bench, profile}) {
    add_run_options(command, arguments);
    command
        ->add_option("-s,--size", arguments.sizes,
                     "A size that varies (batch=8; default 1), or an input's shape (image=1x3x224x224)")
        ->allow_extra_args(false);
    command->add_option("--seconds", arguments.seconds, "How long to measure")->capture_default_str();
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run_program(argc, argv);
  } catch (const std::filesystem::filesystem_error& error) {
    std::cerr << "redpoll: " << error.path1().string() << ": " << error.code().message() << "\n";
  } catch (const std::exception& error) {
    std::cerr << "redpoll: " << error.what() << "\n";
  }
  return kFailure;
}
