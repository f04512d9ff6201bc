#include <cmath>

#include "base/tensor_ref.hpp"
#include "feeds.hpp"
#include "model_file.hpp"
#include "npy.hpp"
#include "report.hpp"
#include "zip.hpp"

namespace redpoll::cli {
namespace {

struct Comparison {
  std::string tensor;
  double error;        // The relative L2 error.
  std::string reason;  // Why it is infinite, if it is.
};

// Types may differ, since engines disagree on them. NaN equals NaN.
Comparison compare(const std::string& name, const Tensor& got, const Tensor& want) {
  if (got.shape() != want.shape())
    return {name, INFINITY, text("the shapes are {} and {}", to_string(got.shape()), to_string(want.shape()))};
  if (got.dtype() == DType::kString || want.dtype() == DType::kString) {
    const bool is_same = got.dtype() == want.dtype() && got.strings() == want.strings();
    return is_same ? Comparison{name, 0} : Comparison{name, INFINITY, "the strings differ"};
  }
  const std::vector<double> xs = TensorRef(got).to_vector<double>();
  const std::vector<double> ys = TensorRef(want).to_vector<double>();
  double difference = 0;
  double size = 0;
  for (size_t i = 0; i < xs.size(); ++i) {
    if (std::isfinite(xs[i]) && std::isfinite(ys[i])) {
      difference += (xs[i] - ys[i]) * (xs[i] - ys[i]);
      size += ys[i] * ys[i];
    } else if (xs[i] != ys[i] && !(std::isnan(xs[i]) && std::isnan(ys[i]))) {
      return {name, INFINITY, text("element {} is {} and {}", i, xs[i], ys[i])};
    }
  }
  return {name, std::sqrt(size > 0 ? difference / size : difference)};
}

Comparison compare(const std::string& name, const Data& got, const Data& want) {
  if (got.is_tensor() && want.is_tensor()) return compare(name, got.tensor(), want.tensor());
  if (got.is_map() && want.is_map()) return compare(name, got.map().values, want.map().values);
  if (got.is_none() && want.is_none()) return {name, 0};
  if (!got.is_sequence() || !want.is_sequence() || got.sequence().size() != want.sequence().size()) {
    return {name, INFINITY, "they differ in kind or in length"};
  }
  Comparison worst{name, 0};
  for (size_t i = 0; i < got.sequence().size(); ++i) {
    worst = std::ranges::max(worst, compare(name, got.sequence()[i], want.sequence()[i]), {}, &Comparison::error);
  }
  return worst;
}

class Verifier {
 public:
  Verifier(const Arguments& arguments, Report& report)
      : arguments_(arguments), outline_(read_outline(ModelFile(arguments).source)) {
    const Session session = open_session(arguments.model, arguments.options);
    const std::vector<Data> feeds = complete_feeds(session, arguments);
    report_feeds(report, session, feeds);
    for (size_t i = 0; i < feeds.size(); ++i) feeds_[session.feeds()[i].name] = feeds[i];
    for (const TensorInfo& output : session.outputs()) outputs_.push_back(output.name);
    for (size_t step = 0; step < outline_.steps.size(); ++step) {
      for (const size_t tensor : outline_.steps[step].outputs) makers_[outline_.name(tensor)] = step;
    }
    for (const auto& [name, tensor] : outline_.outputs) {
      if (makers_.contains(outline_.name(tensor))) makers_[name] = makers_[outline_.name(tensor)];
    }
  }

  bool fails(const Comparison& comparison) const { return !(comparison.error <= arguments_.tolerance); }

  /// The node that makes a tensor, or null.
  const Origin* maker(const std::string& tensor) const {
    return makers_.contains(tensor) ? &outline_.steps[makers_.at(tensor)].origin : nullptr;
  }

  /// Each saved tensor that is no input, in the order in which the model makes them.
  std::vector<Comparison> against(const std::map<std::string, Tensor>& saved) const {
    std::vector<std::string> names;
    for (const auto& [name, tensor] : saved) {
      if (!feeds_.contains(name)) names.push_back(name);
    }
    if (names.empty()) fail<InputError>("the saved tensors include no result");
    std::ranges::stable_sort(names, {},
                             [&](const std::string& name) { return makers_.contains(name) ? makers_.at(name) : 0; });
    const std::vector<Data> results = run(names, Session::Mode::kFast);
    std::vector<Comparison> comparisons;
    for (size_t i = 0; i < names.size(); ++i)
      comparisons.push_back(compare(names[i], results[i], Data(saved.at(names[i]))));
    return comparisons;
  }

  /// The outputs. If one fails, the first tensor that does comes before them.
  std::vector<Comparison> against_plain() const {
    std::vector<Comparison> comparisons = both_ways(outputs_);
    const auto is_failure = [&](const Comparison& comparison) { return fails(comparison); };
    if (std::ranges::none_of(comparisons, is_failure)) return comparisons;
    // Asking for every tensor would undo the fusions that are under test, so this asks only for those that cross a cut.
    const std::vector<Comparison> at_end = comparisons;
    for (size_t good = 0, bad = outline_.steps.size(); good + 1 < bad;) {
      const size_t middle = (good + bad) / 2;
      const std::vector<Comparison> found = both_ways(crossing(middle));
      const auto failure = std::ranges::find_if(found, is_failure);
      (failure == found.end() ? good : bad) = middle;
      if (failure == found.end()) continue;
      comparisons = at_end;
      comparisons.insert(comparisons.begin(), *failure);
    }
    return comparisons;
  }

 private:
  std::vector<Data> run(const std::vector<std::string>& names, Session::Mode mode) const {
    Options options = arguments_.options;
    options.outputs = names;
    const Session session = open_session(arguments_.model, options, mode);
    std::vector<Data> feeds;
    for (const TensorInfo& input : session.feeds()) feeds.push_back(feeds_.at(input.name));
    return session.run(feeds);
  }

  std::vector<Comparison> both_ways(const std::vector<std::string>& names) const {
    if (names.empty()) return {};
    const std::vector<Data> fast = run(names, Session::Mode::kFast);
    const std::vector<Data> plain = run(names, Session::Mode::kPlain);
    std::vector<Comparison> comparisons;
    for (size_t i = 0; i < names.size(); ++i) comparisons.push_back(compare(names[i], fast[i], plain[i]));
    return comparisons;
  }

  // What the steps before `cut` make for the outputs, in order.
  std::vector<std::string> crossing(size_t cut) const {
    std::set<std::string> needed(outputs_.begin(), outputs_.end());
    for (const auto& [name, tensor] : outline_.outputs) {
      if (needed.contains(name)) needed.insert(outline_.name(tensor));
    }
    std::vector<std::string> names;
    for (size_t step = outline_.steps.size(); step-- > 0;) {
      for (const size_t tensor : outline_.steps[step].outputs) {
        if (needed.erase(outline_.name(tensor)) == 0) continue;
        if (step < cut) names.insert(names.begin(), outline_.name(tensor));
        for (const size_t input : step < cut ? std::vector<size_t>() : outline_.steps[step].inputs)
          needed.insert(outline_.name(input));
      }
    }
    return names;
  }

  const Arguments& arguments_;
  Outline outline_;
  std::map<std::string, Data> feeds_;
  std::vector<std::string> outputs_;
  std::map<std::string, size_t> makers_;
};

std::map<std::string, Tensor> read_saved(const std::vector<std::string>& arguments) {
  std::map<std::string, Tensor> saved;
  for (const std::string& argument : arguments) {
    const NamedPath named = NamedPath::parse(argument);
    const MappedFile file(named.path);
    try {
      if (is_zip(file.bytes())) {
        saved.merge(read_npz(file.bytes()));
      } else {
        saved[named.name.value_or(named.path.stem().string())] = read_npy(file.bytes());
      }
    } catch (const Error&) {
      rethrow_with_context(named.path.string());
    }
  }
  return saved;
}

}  // namespace

Status verify(const Arguments& arguments) {
  Report report;
  const std::map<std::string, Tensor> saved = read_saved(arguments.against);
  const Verifier verifier(arguments, report);
  const std::vector<Comparison> comparisons =
      arguments.against.empty() ? verifier.against_plain() : verifier.against(saved);
  const Comparison* first = nullptr;
  for (const Comparison& c : comparisons) {
    if (first == nullptr && verifier.fails(c)) first = &c;
    report.json["tensors"].push_back(
        {{"name", c.tensor}, {"error", c.error}, {"agrees", !verifier.fails(c)}, {"reason", c.reason}});
    report.lines += text("{:<12} {}  {}\n", verifier.fails(c) ? "differs" : "agrees", c.tensor,
                         c.reason.empty() ? text("relative error {:.2g}", c.error) : c.reason);
  }
  report.json["first_difference"] = nullptr;
  if (first != nullptr) {
    const Origin* origin = verifier.maker(first->tensor);
    report.json["first_difference"] = {{"tensor", first->tensor},
                                       {"op", origin != nullptr ? Json(origin->op) : Json()},
                                       {"node", origin != nullptr ? Json(origin->node) : Json()}};
    report.lines += text("They first part at the tensor '{}'{}.\n", first->tensor,
                         origin != nullptr ? ", from " + to_string(*origin) : "");
  }
  report.print(arguments);
  return first == nullptr ? Status::kSuccess : Status::kFindings;
}

}  // namespace redpoll::cli
