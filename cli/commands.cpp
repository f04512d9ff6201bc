#include "commands.hpp"

#include <cctype>
#include <charconv>
#include <chrono>
#include <fstream>
#include <iostream>
#include <random>

#include "api/profile.hpp"
#include "api/session.hpp"
#include "base/error.hpp"
#include "ir/usual_size.hpp"
#include "npy.hpp"

namespace redpoll::cli {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::vector<Data> read_feeds(const Session& session, const std::vector<std::string>& inputs) {
  std::vector<Data> feeds(session.inputs().size());
  for (const std::string& input : inputs) {
    const size_t equals = std::filesystem::exists(input) ? std::string::npos : input.find('=');
    if (equals == std::string::npos) session.expect_one_input();
    const int index = equals == std::string::npos ? 0 : session.input_index(input.substr(0, equals));
    if (index < 0) continue;
    const Tensor tensor = read_npy(input.substr(equals + 1));
    if (session.inputs()[index].is_sequence) {
      std::vector<Tensor> items = feeds[index].is_none() ? std::vector<Tensor>() : feeds[index].sequence();
      items.push_back(tensor);
      feeds[index] = std::move(items);
    } else if (!std::exchange(feeds[index], tensor).is_none()) {
      fail<InputError>("input '{}' is given twice", session.inputs()[index].name);
    }
  }
  return feeds;
}

// Tensor names hold slashes and colons, and two may differ in nothing else.
std::string file_name(std::string name, std::set<std::string>& taken) {
  constexpr size_t kMaxLength = 200;
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '-' && c != '.'; }, '_');
  name.resize(std::min(name.size(), kMaxLength));
  std::string unique = name;
  for (int i = 2; !taken.insert(unique).second; ++i) unique = text("{}_{}", name, i);
  return unique + ".npy";
}

using Sizes = std::map<std::string, std::vector<int64_t>>;

Sizes parse_sizes(const Session& session, const std::vector<std::string>& entries) {
  std::set<std::string> known;
  for (const TensorInfo& input : session.inputs()) {
    known.insert(input.name);
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
      if (const auto* name = std::get_if<std::string>(&dimension)) known.insert(*name);
    }
  }
  Sizes sizes;
  for (const std::string& entry : entries) {
    const std::string name = entry.substr(0, entry.rfind('='));
    if (!known.contains(name))
      fail<InputError>("'{}' is no input and no size; there are: {}", name,
                       join(std::vector(known.begin(), known.end())));
    const char* const end = entry.data() + entry.size();
    for (const char* next = entry.data() + name.size(); next != end || sizes[name].empty();) {
      const auto [after, error] = std::from_chars(std::min(next + 1, end), end, sizes[name].emplace_back());
      if (error != std::errc() || (after != end && *after != 'x'))
        fail<InputError>("'{}' must be NAME=NUMBER or NAME=AxBxC", entry);
      next = after;
    }
  }
  return sizes;
}

// Floats are random. Integers are 1, which is a valid index, length and mask.
Tensor make_up(const TensorInfo& input, const Sizes& sizes) {
  std::vector<int64_t> shape;
  for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
    const auto* name = std::get_if<std::string>(&dimension);
    shape.push_back(name == nullptr ? std::get<int64_t>(dimension)
                                    : (sizes.contains(*name) ? sizes.at(*name)[0] : usual_size_in(*name).value_or(1)));
  }
  Tensor tensor(input.dtype.value_or(DType::kFloat32), sizes.contains(input.name) ? sizes.at(input.name) : shape);
  const TensorRef ref(tensor);
  std::minstd_rand engine;
  for (int64_t i = 0; i < ref.count(); ++i)
    ref.set(i, is_float(ref.dtype) ? std::uniform_real_distribution(-1.0, 1.0)(engine) : 1.0);
  return tensor;
}

std::vector<Data> complete_feeds(const Session& session, const Arguments& arguments) {
  const Sizes sizes = parse_sizes(session, arguments.sizes);
  std::vector<Data> feeds = read_feeds(session, arguments.inputs);
  for (size_t i = 0; i < feeds.size(); ++i) {
    const TensorInfo& input = session.inputs()[i];
    if (feeds[i].is_none() && !input.is_optional && !input.is_sequence) feeds[i] = make_up(input, sizes);
    if (feeds[i].is_tensor())
      std::cout << text("input        {}  {}\n", input.name, to_string(feeds[i].tensor().shape()));
  }
  return feeds;
}

void print_tensors(std::string_view title, const std::vector<TensorInfo>& infos) {
  std::cout << title << "\n";
  for (const TensorInfo& info : infos) std::cout << text("  {}  {}\n", info.name, describe_type(info));
}

}  // namespace

void inspect(const Arguments& arguments) {
  const Session session(std::filesystem::path(arguments.model), arguments.options);
  std::cout << session.format() << "\n";
  print_tensors("Inputs", session.inputs());
  print_tensors("Outputs", session.outputs());
  std::cout << "Operators\n";
  for (const auto& [name, count] : session.operator_counts()) std::cout << text("  {:>5}  {}\n", count, name);
}

void run(const Arguments& arguments) {
  const Session session(std::filesystem::path(arguments.model), arguments.options);
  const std::vector<Data> results = session.run(read_feeds(session, arguments.inputs));
  std::filesystem::create_directories(arguments.folder);
  std::set<std::string> taken;
  const auto write = [&](const std::string& name, const Tensor& tensor) {
    const auto path = std::filesystem::path(arguments.folder) / file_name(name, taken);
    write_npy(path, tensor);
    std::cout << text("{}  {}{}  {}\n", name, name_of(tensor.dtype()), to_string(tensor.shape()), path.string());
  };
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = session.outputs()[i].name;
    if (results[i].is_none()) std::cout << name << "  empty\n";
    if (results[i].is_tensor()) write(name, results[i].tensor());
    for (size_t item = 0; results[i].is_sequence() && item < results[i].sequence().size(); ++item) {
      write(text("{}.{}", name, item), results[i].sequence()[item]);
    }
  }
}

void bench(const Arguments& arguments) {
  constexpr size_t kMinRuns = 3;
  Clock::time_point start = Clock::now();
  const Session session(std::filesystem::path(arguments.model), arguments.options);
  const double load = milliseconds_since(start);

  const std::vector<Data> feeds = complete_feeds(session, arguments);
  const auto time_run = [&] {
    const Clock::time_point begin = Clock::now();
    session.run(feeds);
    return milliseconds_since(begin);
  };
  const double first = time_run();
  std::vector<double> times;
  for (start = Clock::now(); times.size() < kMinRuns || milliseconds_since(start) < arguments.seconds * 1e3;)
    times.push_back(time_run());
  std::ranges::sort(times);
  const auto percentile = [&](size_t share) { return times[(times.size() - 1) * share / 100]; };

  std::cout << text("processor    {}, {} thread{}\n", name_of(session.isa()), session.threads(),
                    session.threads() == 1 ? "" : "s")
            << text("load         {:.1f} ms\nfirst run    {:.3f} ms\n", load, first)
            << text("latency      min {:.3f}  p50 {:.3f}  p90 {:.3f}  p99 {:.3f} ms, over {} runs\n", times[0],
                    percentile(50), percentile(90), percentile(99), times.size())
            << text("peak memory  {:.1f} MiB\n", static_cast<double>(peak_resident_bytes()) / (1 << 20));
}

void profile(const Arguments& arguments) {
  const Session session(std::filesystem::path(arguments.model), arguments.options);
  const std::vector<Data> feeds = complete_feeds(session, arguments);
  session.run(feeds);
  // Whatever else the machine does only ever adds time, so each step's fastest is the truest.
  std::vector<StepProfile> best = redpoll::profile(session, feeds);
  for (const Clock::time_point start = Clock::now(); milliseconds_since(start) < arguments.seconds * 1e3;) {
    const std::vector<StepProfile> steps = redpoll::profile(session, feeds);
    for (size_t i = 0; i < steps.size() && steps.size() == best.size(); ++i) {
      if (steps[i].seconds < best[i].seconds) best[i] = steps[i];
    }
  }
  std::cout << profile_table(best);
  if (arguments.trace.empty()) return;
  std::ofstream file(arguments.trace);
  file << chrome_trace(redpoll::profile(session, feeds)) << std::flush;
  if (!file) throw std::filesystem::filesystem_error("cannot write", arguments.trace, {errno, std::generic_category()});
}

}  // namespace redpoll::cli
