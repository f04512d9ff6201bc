#include "import/mnn/net.hpp"

namespace redpoll::mnn {
namespace {

Recipe recipe_of(const Net::Step& step) {
  return [step](Builder& b, const Values& present) {
    Operands operands;
    for (auto next = present.begin(); const int64_t input : step.inputs) {
      operands.values.push_back(input < 0 ? nullptr : *next++);
    }
    Values results = step.lowering(b, operands).values;
    validate(results.size() >= step.outputs.size(), "the operator has no output {}", results.size());
    results.resize(step.outputs.size());
    return results;
  };
}

}  // namespace

Values Net::build(Builder& b, const Values& arguments) const {
  validate(arguments.size() == inputs.size(), "the subgraph has {} inputs, but is given {}", inputs.size(),
           arguments.size());
  std::map<int64_t, Value*> values;
  for (size_t i = 0; i < inputs.size(); ++i) values[inputs[i]] = arguments[i];
  const auto look_up = [&](const std::vector<int64_t>& tensors) {
    Values found;
    for (const int64_t tensor : tensors) {
      validate(tensor < 0 || values.contains(tensor), "nothing defines tensor {}", tensor);
      if (tensor >= 0) found.push_back(values[tensor]);
    }
    return found;
  };

  const OriginPtr outer = b.origin();
  for (const Step& step : steps) {
    count_work(256 * std::ssize(step.inputs));
    b.set_origin(step.origin);
    try {
      const Values results = lower(b, look_up(step.inputs), step.outputs.size(), recipe_of(step));
      for (size_t i = 0; i < results.size(); ++i) values[step.outputs[i]] = results[i];
    } catch (const InputError& error) {
      fail<ModelError>("{}: {}", to_string(*step.origin), error.what());  // Only the file's own constants were at hand.
    } catch (const Error&) {
      rethrow_with_context(to_string(*step.origin));
    }
  }
  b.set_origin(outer);
  return look_up(outputs);
}

}  // namespace redpoll::mnn
