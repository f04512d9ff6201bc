#include "feeds.hpp"

#include <charconv>
#include <random>

#include "base/error.hpp"
#include "base/function_ref.hpp"
#include "base/paths.hpp"
#include "media.hpp"
#include "npy.hpp"
#include "zip.hpp"

namespace redpoll::cli {
namespace {

// Several files for a sequence are its items.
void add_feed(const Session& session, const std::optional<std::string>& name,
              FunctionRef<Tensor(const TensorInfo&)> read, std::vector<Data>& feeds) {
  if (!name) session.expect_one_input();
  const int index = name ? session.input_index(*name) : 0;
  if (index < 0) return;
  const TensorInfo& input = session.feeds()[index];
  if (input.key_dtype) fail<InputError>("input '{}' is a map, which no file can hold", input.name);
  if (input.is_sequence) {
    std::vector<Tensor> items = feeds[index].is_none() ? std::vector<Tensor>() : feeds[index].sequence();
    items.push_back(read(input));
    feeds[index] = std::move(items);
  } else if (!std::exchange(feeds[index], read(input)).is_none()) {
    fail<InputError>("input '{}' is given twice", input.name);
  }
}

using Sizes = std::map<std::string, std::vector<int64_t>>;

// "height@240" goes by "height".
std::string plain_name(const std::string& size) { return usual_extent(size) ? size.substr(0, size.rfind('@')) : size; }

Sizes parse_sizes(const Session& session, const std::vector<std::string>& entries) {
  std::set<std::string> known;
  for (const TensorInfo& input : session.inputs()) {
    known.insert(input.name);
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
      if (const auto* name = std::get_if<std::string>(&dimension)) known.insert(plain_name(*name));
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

// Floats are random. Integers are 1, which is a valid index, length and mask. Strings are empty.
Tensor make_up(const TensorInfo& input, const Sizes& sizes) {
  std::vector<int64_t> shape;
  for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
    const auto* name = std::get_if<std::string>(&dimension);
    const auto given = name != nullptr ? sizes.find(plain_name(*name)) : sizes.end();
    shape.push_back(given != sizes.end() ? given->second[0] : usual_extent(dimension).value_or(1));
  }
  Tensor tensor(input.dtype.value_or(DType::kFloat32), sizes.contains(input.name) ? sizes.at(input.name) : shape);
  if (tensor.dtype() == DType::kString) return tensor;
  const TensorRef ref(tensor);
  std::minstd_rand engine;
  for (int64_t i = 0; i < ref.count(); ++i)
    ref.set(i, is_float(ref.dtype) ? std::uniform_real_distribution(-1.0, 1.0)(engine) : 1.0);
  return tensor;
}

}  // namespace

NamedPath NamedPath::parse(const std::string& argument) {
  std::error_code ignored;
  const std::filesystem::path whole = path_from(argument);
  const size_t equals = std::filesystem::exists(whole, ignored) ? std::string::npos : argument.find('=');
  if (equals == std::string::npos) return {std::nullopt, whole};
  return {argument.substr(0, equals), path_from(argument.substr(equals + 1))};
}

void read_feed(const Session& session, const NamedPath& file, const MediaOptions& options, std::vector<Data>& feeds) {
  const MappedFile mapped(file.path);
  try {
    if (!is_zip(mapped.bytes())) {
      return add_feed(
          session, file.name, [&](const TensorInfo& input) { return tensor_for(input, mapped.bytes(), options); },
          feeds);
    }
    // An archive's arrays go by their own names, unless there is no doubt what a lone one is for.
    const std::map<std::string, Tensor> arrays = read_npz(mapped.bytes());
    const bool is_lone = arrays.size() == 1 && (file.name || session.inputs().size() == 1);
    if (file.name && !is_lone) fail<InputError>("it holds {} arrays, so it cannot be one input", arrays.size());
    for (const auto& entry : arrays) {
      add_feed(
          session, is_lone ? file.name : entry.first, [&](const TensorInfo&) { return entry.second; }, feeds);
    }
  } catch (const Error&) {
    rethrow_with_context(file.path.string());
  }
}

std::vector<Data> complete_feeds(const Session& session, const Arguments& arguments) {
  const Sizes sizes = parse_sizes(session, arguments.sizes);
  std::vector<Data> feeds(session.feeds().size());
  for (const std::string& input : arguments.inputs) read_feed(session, NamedPath::parse(input), arguments.media, feeds);
  for (size_t i = 0; i < session.inputs().size(); ++i) {
    const TensorInfo& input = session.inputs()[i];
    if (input.key_dtype && input.dtype) feeds[i] = Map{Tensor(*input.key_dtype, {0}), Tensor(*input.dtype, {0})};
    if (feeds[i].is_none() && !input.is_optional && !input.is_sequence) feeds[i] = make_up(input, sizes);
  }
  return feeds;
}

}  // namespace redpoll::cli
