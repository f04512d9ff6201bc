#include "base/idle_blocks.hpp"
#include "feeds.hpp"
#include "graphviz.hpp"
#include "import/custom_operators.hpp"
#include "model_file.hpp"
#include "ops/builder/operator.hpp"
#include "report.hpp"
#include "runtime/recorder.hpp"

namespace redpoll::cli {
namespace {

std::string in_units(double amount, double base, const std::array<std::string_view, 4>& units) {
  size_t unit = 0;
  for (; amount >= base && unit + 1 < units.size(); ++unit) amount /= base;
  return text("{:.{}f}{}", amount, unit == 0 ? 0 : 1, units[unit]);
}

std::string count_text(double count) { return in_units(count, 1000, {"", " thousand", " million", " billion"}); }
std::string size_text(int64_t bytes) {
  return in_units(static_cast<double>(bytes), 1024, {" B", " KiB", " MiB", " GiB"});
}

void add_metadata(Report& report, Metadata metadata) {
  constexpr size_t kMaxShown = 100;
  std::erase_if(metadata.standard, [](const auto& entry) { return entry.second.empty(); });
  for (auto& [key, value] : metadata.custom) {
    if (!is_text(value)) value = text("({} bytes)", value.size());
  }
  report.json["metadata"] = {{"standard", metadata.standard}, {"custom", metadata.custom}};
  report.lines += "Metadata\n";
  for (const auto& entries : {metadata.standard, metadata.custom}) {
    for (const auto& [key, value] : entries) {
      report.lines += text("  {}: {}{}\n", printable(key), printable(value.substr(0, kMaxShown)),
                           value.size() > kMaxShown ? "..." : "");
    }
  }
}

void add_tensors(Report& report, const char* key, std::string_view title, const std::vector<TensorInfo>& infos) {
  report.lines += text("{}\n", title);
  Json& list = report.json[key] = Json::array();
  for (const TensorInfo& info : infos) {
    Json entry{{"name", info.name},
               {"dtype", info.dtype ? Json(name_of(*info.dtype)) : Json()},
               {"shape", info.shape ? Json::array() : Json()},
               {"quantization", nullptr},
               {"is_sequence", info.is_sequence},
               {"is_optional", info.is_optional}};
    if (info.key_dtype) entry["key_dtype"] = name_of(*info.key_dtype);
    for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>())) {
      std::visit([&](const auto& extent) { entry["shape"].push_back(extent); }, dimension);
    }
    report.lines += text("  {}  {}", info.name, describe_type(info));
    if (const auto& q = info.quantization) {
      entry["quantization"] = {
          {"scales", q->scales}, {"zero_points", q->zero_points}, {"axis", q->axis}, {"block_size", q->block_size}};
      report.lines += q->scales.size() == 1 ? text("  scale {}, zero point {}", q->scales[0], q->zero_points.at(0))
                                            : text("  {} scales along axis {}", q->scales.size(), q->axis);
    }
    report.lines += '\n';
    list.push_back(std::move(entry));
  }
}

void add_operators(Report& report, const std::map<std::string, int64_t>& counts) {
  report.json["operators"] = counts;
  report.lines += "Operators\n";
  for (const auto& [name, count] : counts) report.lines += text("  {:>5}  {}\n", count, name);
}

// The constants that hold more than one number, but for shapes and indices.
void find_parameters(const Graph& graph, std::map<const void*, const Tensor*>& found) {
  for (const Node& node : graph.nodes()) {
    for (const Value* input : node.inputs) {
      const Tensor* tensor = input->constant ? &*input->constant : nullptr;
      if (tensor != nullptr && tensor->size() > 1 && tensor->dtype() != DType::kInt64)
        found.emplace(tensor->data(), tensor);
    }
    if (const auto* op = dynamic_cast<const DynamicOperator*>(node.op.get())) {
      for (const auto& body : op->bodies()) find_parameters(*body, found);
    }
  }
}

std::map<std::string, int64_t> count_parameters(const Graph& graph) {
  std::map<const void*, const Tensor*> found;
  find_parameters(graph, found);
  std::map<std::string, int64_t> counts;
  for (const auto& [data, tensor] : found)
    counts[std::string(name_of(tensor->dtype()))] += static_cast<int64_t>(tensor->size());
  return counts;
}

void add_parameters(Report& report, const std::map<std::string, int64_t>& counts) {
  report.json["parameters"] = counts;
  report.lines += "Parameters\n";
  for (const auto& [dtype, count] : counts)
    report.lines += text("  {} {}\n", count_text(static_cast<double>(count)), dtype);
}

void add_placement(Report& report, const std::vector<Recorder::Record>& records) {
  int64_t regions = 0;
  int64_t steps = 0;
  std::map<std::pair<std::string_view, std::string_view>, std::set<std::string>> left;  // By operator and reason.
  for (const Recorder::Record& record : records) {
    if (record.is_on_device) ++(record.op == "Region" ? regions : steps);
    if (!record.fallback.empty()) left[{record.origins[0]->op, record.fallback}].insert(record.origins[0]->node);
  }
  Json& placement = report.json["placement"] = {{"regions", regions}, {"gpu_steps", steps}, {"cpu", Json::array()}};
  report.lines += text("On the GPU\n  {} steps, in {} region{}\n", steps, regions, regions == 1 ? "" : "s");
  if (!left.empty()) report.lines += "On the CPU\n";
  for (const auto& [kind, nodes] : left) {
    placement["cpu"].push_back({{"op", kind.first}, {"reason", kind.second}, {"nodes", nodes}});
    report.lines += text("  {:>5}  {}: {}\n", nodes.size(), kind.first, kind.second);
  }
}

// Arithmetic and memory depend on the sizes of the inputs, and may depend on their values, so the model is run.
void add_costs(Report& report, const Session& session, const Arguments& arguments) {
  const std::vector<Data> feeds = complete_feeds(session, arguments);
  report.lines += "One run\n";
  report_feeds(report, session, feeds);
  const auto used = [&, limit = MemoryBudget(arguments.options.memory_limit).available()] {
    return limit - session.memory().available() + session.memory().idle().bytes();
  };
  const int64_t loaded = used();
  const Recorder recorder;
  int64_t results = 0;
  try {
    for (const Data& result : session.run(feeds))
      results += result.is_tensor() ? static_cast<int64_t>(result.tensor().bytes()) : 0;
  } catch (const InputError& error) {
    report.json["costs"] = {{"error", printable(error.what())}};
    report.lines += text("These inputs do not run, so give others, or --size: {}\n", printable(error.what()));
    return;
  }
  double floats = 0;
  double integers = 0;
  for (const Recorder::Record& record : recorder.records()) {
    floats += record.float_operations;
    integers += record.integer_operations;
  }
  report.json["costs"] = {{"float_operations", floats},
                          {"integer_operations", integers},
                          {"loaded_bytes", loaded},
                          {"running_bytes", used() + results}};
  report.lines += text("operations   {} in float, {} in integers\n", count_text(floats), count_text(integers)) +
                  text("memory       {} loaded, {} running\n", size_text(loaded), size_text(used() + results));
  if (arguments.options.device != "cpu") add_placement(report, recorder.records());
}

void add_unsupported(Report& report, const Outline& outline, std::string_view message) {
  std::map<std::string, int64_t> counts;
  for (const Outline::Step& step : outline.steps) ++counts[step.origin.op];
  add_operators(report, counts);
  report.lines += "Unsupported\n";
  // The message is a few words, a colon, the list, and perhaps a hint for programmers.
  message = message.substr(0, message.find(kCustomOperatorHint));
  for (size_t start = message.find(": "); start != std::string_view::npos;) {
    const size_t end = message.find("; ", start + 2);
    const std::string item = printable(message.substr(start + 2, end - start - 2));
    report.json["unsupported"].push_back(item);
    report.lines += text("  {}\n", item);
    start = end;
  }
}

}  // namespace

Status inspect(const Arguments& arguments) {
  const ModelFile file(arguments);
  Report report{{{"unsupported", Json::array()}}};
  std::string refusal;
  std::map<std::string, int64_t> parameters;
  try {
    const ImportedModel model = import_model(file.source);
    report.json["format"] = model.format;
    report.lines += model.format + "\n";
    parameters = count_parameters(*model.graph);
  } catch (const UnsupportedError& error) {
    refusal = error.what();
  }
  const Outline outline = read_outline(file.source);
  if (!outline.parameters.empty()) parameters = outline.parameters;
  if (refusal.empty() || !parameters.empty()) add_parameters(report, parameters);
  add_metadata(report, read_metadata(file.source));
  report.json["signatures"] = outline.signatures;
  if (!outline.signatures.empty()) report.lines += text("Signatures\n  {}\n", join(outline.signatures));
  if (!arguments.graph.empty()) write_file(arguments.graph, {draw(outline)});

  if (refusal.empty()) {
    const Session session = open_session(arguments.model, arguments.options);
    if (!arguments.plan.empty()) write_file(arguments.plan, {draw(session)});
    add_tensors(report, "inputs", "Inputs", session.inputs());
    add_tensors(report, "outputs", "Outputs", session.outputs());
    add_operators(report, session.operator_counts());
    add_costs(report, session, arguments);
  } else {
    add_unsupported(report, outline, refusal);
  }
  report.print(arguments);
  return refusal.empty() ? Status::kSuccess : Status::kUnsupported;
}

}  // namespace redpoll::cli
