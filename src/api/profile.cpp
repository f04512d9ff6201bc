#include "api/profile.hpp"

#include "base/error.hpp"
#include "runtime/recorder.hpp"

namespace redpoll {
namespace {

std::string shapes_of(const std::vector<TensorRef>& tensors) {
  std::vector<std::string> shapes;
  for (const TensorRef& tensor : tensors) shapes.push_back(to_string(tensor.shape));
  return join(shapes);
}

// Beside its stored bytes. Each operand is moved once at least, except that a selection touches no more of its source
// than it gives.
int64_t least_bytes(const Recorder::Record& record) {
  int64_t read = 0;
  int64_t written = 0;
  for (const TensorRef& input : record.inputs) read += input.bytes();
  for (const TensorRef& output : record.outputs) written += output.bytes();
  if (record.stored_bytes) return written + record.inputs[0].bytes();
  return written + (record.op == "Gather" || record.op == "Slice" ? written : read);
}

// Weights stay in the cache from run to run only if those of all the steps do, which take `all_stored` bytes.
StepProfile profile_of(const Recorder::Record& record, const std::optional<Roofline>& roofline, int64_t all_stored) {
  StepProfile step{std::string(record.op),
                   std::string(record.method.empty() ? "vector" : record.method),
                   {},
                   record.outputs.empty() ? "" : shapes_of(record.inputs) + " -> " + shapes_of(record.outputs),
                   std::string(record.note),
                   record.start,
                   record.seconds};
  for (const OriginPtr& origin : record.origins) step.nodes.push_back(origin->node);
  step.is_on_gpu = record.is_on_device;
  step.fallback = record.fallback;
  if (!roofline || record.is_on_device || record.seconds <= 0) return step;
  const auto seconds_for = [&](int64_t bytes, int64_t among) {
    return static_cast<double>(bytes) / (among <= roofline->cache_size ? roofline->cached_bytes : roofline->bytes);
  };
  const int64_t bytes = least_bytes(record);
  const double moving = seconds_for(bytes, bytes) + seconds_for(record.stored_bytes.value_or(0), all_stored);
  const double computing =
      record.float_operations / roofline->float_operations + record.integer_operations / roofline->integer_operations;
  step.share_of_ceiling = std::max(moving, computing) / record.seconds;
  step.is_memory_bound = moving > computing;
  return step;
}

// Names are printable already, so only these two characters need care.
std::string json_string(std::string_view raw) {
  std::string result = "\"";
  for (const char c : raw) (c == '"' || c == '\\' ? result += '\\' : result) += c;
  return result + '"';
}

}  // namespace

std::vector<StepProfile> profile(const Session& session, std::span<const Data> feeds) {
  return profile(session.backend(), [&] { session.run(feeds); });
}

std::vector<StepProfile> profile(const Backend* backend, FunctionRef<void()> run) {
  Recorder recorder;
  run();
  const auto roofline = backend != nullptr ? std::optional(backend->roofline()) : std::nullopt;
  int64_t all_stored = 0;
  for (const Recorder::Record& record : recorder.records()) all_stored += record.stored_bytes.value_or(0);
  std::vector<StepProfile> steps;
  for (const Recorder::Record& record : recorder.records()) steps.push_back(profile_of(record, roofline, all_stored));
  return steps;
}

std::string profile_table(const std::vector<StepProfile>& steps) {
  double total = 0;
  double moving = 0;  // The least time of the steps that are bound by memory, and then of the others.
  double computing = 0;
  std::map<std::string, std::pair<double, int>> kinds;
  const auto kind_of = [](const StepProfile& step) { return step.op + " " + step.kernel; };
  for (const StepProfile& step : steps) {
    total += step.seconds;
    (step.is_memory_bound ? moving : computing) += step.share_of_ceiling * step.seconds;
    kinds[kind_of(step)].first += step.seconds;
    ++kinds[kind_of(step)].second;
  }
  const auto time = [&](double seconds) {
    return text("{:9.3f} {:5.1f}%", seconds * 1e3, total > 0 ? 100 * seconds / total : 0);
  };

  std::string table = text("{:>9} {:>6}  {:<15}  {:<26}  shapes; nodes\n", "ms", "of all", "of ceiling", "step");
  for (const StepProfile& step : steps) {
    const std::string ceiling =
        text("{:3.0f}% {}", 100 * step.share_of_ceiling, step.is_memory_bound ? "memory" : "arithmetic");
    table += text("{}  {:<15}  {:<26}  {}; {}\n", time(step.seconds), step.is_on_gpu ? "on the GPU" : ceiling,
                  kind_of(step), step.shapes, join(step.nodes));
    if (!step.fallback.empty()) table += text("{:35}on the CPU: {}\n", "", step.fallback);
    if (!step.note.empty()) table += text("{:35}not fused: {}\n", "", step.note);
  }
  std::vector<std::pair<std::string, std::pair<double, int>>> ranked(kinds.begin(), kinds.end());
  std::ranges::sort(ranked, [](const auto& x, const auto& y) { return x.second > y.second; });
  if (total > 0 && std::ranges::none_of(steps, &StepProfile::is_on_gpu)) {
    table += text("\nAt the ceiling, memory would take {:.0f}% of this time and arithmetic {:.0f}%.\n",
                  100 * moving / total, 100 * computing / total);
  }
  table += '\n';
  for (const auto& [kind, sum] : ranked) table += text("{}  {:>4} {}\n", time(sum.first), sum.second, kind);
  return table + text("{}  {:>4} steps\n", time(total), steps.size());
}

std::string chrome_trace(const std::vector<StepProfile>& steps) {
  std::vector<std::string> events;
  for (const StepProfile& step : steps) {
    events.push_back(
        text(R"({{"name": {}, "ph": "X", "pid": 0, "tid": 0, "ts": {:.3f}, "dur": {:.3f}, )"
             R"("args": {{"kernel": {}, "shapes": {}, "nodes": {}, "note": {}, "share_of_ceiling": {:.3f}}}}})",
             json_string(step.op), step.start * 1e6, step.seconds * 1e6, json_string(step.kernel),
             json_string(step.shapes), json_string(join(step.nodes)), json_string(step.note), step.share_of_ceiling));
  }
  return "[" + join(events, ",\n") + "]\n";
}

}  // namespace redpoll
