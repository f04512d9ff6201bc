#include "graphviz.hpp"

#include "base/error.hpp"

namespace redpoll::cli {
namespace {

// One quoted string, in which nothing but the breaks between the lines has a meaning to Graphviz.
std::string label_of(const std::vector<std::string>& lines) {
  static const std::map<char, std::string> escapes{{'"', "\\\""}, {'\\', "\\\\"}, {'&', "&amp;"}};
  std::vector<std::string> escaped;
  for (const std::string& line : lines) {
    std::string& result = escaped.emplace_back();
    for (const char c : printable(line)) result += escapes.contains(c) ? escapes.at(c) : std::string(1, c);
  }
  return '"' + join(escaped, "\\n") + '"';
}

class Drawing {
 public:
  enum class Kind { kPort, kStep };

  /// Starts a node. The calls that follow give its edges.
  void add(Kind kind, const std::vector<std::string>& lines) {
    body_ += text("  n{} [shape={}, label={}];\n", ++last_, kind == Kind::kPort ? "ellipse" : "box", label_of(lines));
  }
  void reads(size_t tensor, const std::string& label) {
    if (makers_.contains(tensor))
      body_ += text("  n{} -> n{} [label={}];\n", makers_[tensor], last_, label_of({label}));
  }
  void makes(size_t tensor) { makers_[tensor] = last_; }

  std::string finish() const { return "digraph {\n" + body_ + "}\n"; }

 private:
  std::string body_;
  std::map<size_t, int> makers_;
  int last_ = 0;
};

}  // namespace

std::string draw(const Outline& outline) {
  Drawing drawing;
  for (const auto& [name, tensor] : outline.inputs) {
    drawing.add(Drawing::Kind::kPort, {name});
    drawing.makes(tensor);
  }
  for (const Outline::Step& step : outline.steps) {
    drawing.add(Drawing::Kind::kStep, {step.origin.op, step.origin.node});
    for (const size_t tensor : step.inputs) drawing.reads(tensor, outline.name(tensor));
    for (const size_t tensor : step.outputs) drawing.makes(tensor);
  }
  for (const auto& [name, tensor] : outline.outputs) {
    drawing.add(Drawing::Kind::kPort, {name});
    drawing.reads(tensor, "");
  }
  return drawing.finish();
}

std::string draw(const Session& session) {
  const Program& program = session.program();
  Drawing drawing;
  const auto reads = [&](int slot) { drawing.reads(program.slots[slot].root, to_string(program.slots[slot].type)); };
  const auto add_step = [&](const Program::Step& step) {
    std::vector<std::string> lines{std::string(step.op), to_string(*step.origin)};
    for (const OriginPtr& origin : step.absorbed) lines.push_back(to_string(*origin));
    drawing.add(Drawing::Kind::kStep, lines);
    std::ranges::for_each(step.inputs, reads);
    for (const int slot : step.outputs) drawing.makes(program.slots[slot].root);
  };
  // What a model keeps between runs comes after its named inputs and outputs.
  const auto add_port = [&](const std::vector<TensorInfo>& named, size_t index) {
    drawing.add(Drawing::Kind::kPort, {index < named.size() ? named[index].name : "(state)"});
  };
  for (size_t i = 0; const int slot : program.stages[0].arrivals) {
    add_port(session.inputs(), i++);
    drawing.makes(slot);
  }
  for (const Program::Stage& stage : program.stages) {
    std::ranges::for_each(stage.steps, add_step);
    if (stage.dynamic) add_step(stage.dynamic_step);
  }
  for (size_t i = 0; const int slot : program.outputs) {
    add_port(session.outputs(), i++);
    reads(slot);
  }
  return drawing.finish();
}

}  // namespace redpoll::cli
