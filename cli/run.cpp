#include <cmath>
#include <iostream>
#include <numeric>

#include "base/os/process.hpp"
#include "base/paths.hpp"
#include "base/tensor_ref.hpp"
#include "feeds.hpp"
#include "model_file.hpp"
#include "npy.hpp"
#include "report.hpp"

namespace redpoll::cli {
namespace {

namespace fs = std::filesystem;

// Tensor names hold slashes and colons, and two may differ in nothing else.
std::string file_name(std::string name, std::set<std::string>& taken) {
  constexpr size_t kMaxLength = 200;
  name = printable(name.substr(0, kMaxLength));
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '-' && c != '.'; }, '_');
  std::string unique = name;
  for (int i = 2; !taken.insert(unique).second; ++i) unique = text("{}_{}", name, i);
  return unique + ".npy";
}

std::vector<std::string> read_labels(const fs::path& path) {
  const MappedFile file(path);
  std::string_view rest = file.bytes();
  if (rest.starts_with("\xFF\xFE") || rest.starts_with("\xFE\xFF"))
    fail<InputError>("{}: it is UTF-16; save it as UTF-8", path.string());
  if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
  std::vector<std::string> labels;
  while (!rest.empty()) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    labels.emplace_back(rest.substr(0, end));
    rest.remove_prefix(std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  if (labels.empty()) fail<InputError>("{}: it holds no labels", path.string());
  return labels;
}

/// Runs the model, and shows or writes what it gives.
class Runner {
 public:
  explicit Runner(const Arguments& arguments)
      : arguments_(arguments),
        session_(open_session(arguments.model, arguments.options)),
        labels_(arguments.labels.empty() ? std::vector<std::string>() : read_labels(arguments.labels)),
        top_(arguments.top == 0 && !labels_.empty() ? kUsualTop : arguments.top) {}

  const Session& session() const { return session_; }

  /// Files go into `subfolder` of the output folder.
  Report operator()(const std::vector<Data>& feeds, const fs::path& subfolder) const {
    const std::vector<Data> results = session_.run(feeds);
    Report report{{{"outputs", Json::array()}}};
    std::set<std::string> taken;
    const auto add = [&](const std::string& name, const Tensor& tensor) {
      Json entry{{"name", name}, {"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}};
      report.lines += text("{}  {}{}", name, name_of(tensor.dtype()), to_string(tensor.shape()));
      if (top_ == 0 || !arguments_.folder.empty()) {
        const fs::path path = fs::absolute(arguments_.folder / subfolder / path_from(file_name(name, taken)));
        fs::create_directories(path.parent_path());
        write_npy(path, tensor);
        entry["file"] = path.string();
        report.lines += "  " + printable(path.string());
      }
      report.lines += '\n';
      report.json["outputs"].push_back(std::move(entry));
    };
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string& name = session_.outputs()[i].name;
      if (results[i].is_none()) report.lines += name + "  empty\n";
      if (results[i].is_tensor()) add(name, results[i].tensor());
      if (results[i].is_map()) {
        add(name + ".keys", results[i].map().keys);
        add(name + ".values", results[i].map().values);
      }
      for (size_t item = 0; results[i].is_sequence() && item < results[i].sequence().size(); ++item) {
        add(text("{}.{}", name, item), results[i].sequence()[item]);
      }
    }
    if (top_ > 0) add_ranking(report, results[0].tensor(), session_.outputs()[0]);
    return report;
  }

 private:
  static constexpr int64_t kUsualTop = 5;

  // The classes lie along the last axis that is longer than 1. Each row gets a ranking.
  void add_ranking(Report& report, const Tensor& tensor, const TensorInfo& info) const {
    const auto axis =
        std::find_if(tensor.shape().rbegin(), tensor.shape().rend(), [](int64_t extent) { return extent > 1; });
    const int64_t classes = axis == tensor.shape().rend() ? 1 : *axis;
    if (!labels_.empty() && std::ssize(labels_) != classes) {
      fail<InputError>("{} has {} labels, but output '{}' has {} classes", arguments_.labels.string(), labels_.size(),
                       info.name, classes);
    }
    std::vector<double> scores = TensorRef(tensor).to_vector<double>();
    if (const auto& q = info.quantization) {
      for (double& score : scores) score = (score - static_cast<double>(q->zero_points.at(0))) * q->scales.at(0);
    }
    Json& rankings = report.json["top"] = Json::array();
    for (std::span<const double> row(scores); !row.empty(); row = row.subspan(classes)) {
      std::vector<int64_t> order(classes);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater{},
                               [&](int64_t i) { return std::isnan(row[i]) ? -INFINITY : row[i]; });
      if (!rankings.empty()) report.lines += '\n';
      Json& ranking = rankings.emplace_back();
      for (const int64_t i : std::span(order).first(std::min(top_, classes))) {
        ranking.push_back({{"index", i}, {"score", row[i]}, {"label", labels_.empty() ? Json() : Json(labels_[i])}});
        report.lines += text("  {:>10.4g}  {:>5}  {}\n", row[i], i, labels_.empty() ? "" : printable(labels_[i]));
      }
    }
  }

  const Arguments& arguments_;
  Session session_;
  std::vector<std::string> labels_;
  int64_t top_;
};

// In order of their names, without hidden files and folders. A link that leads nowhere counts, so that it is reported.
std::vector<fs::path> files_in(const fs::path& folder, const fs::path& outputs) {
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(folder); entry != fs::recursive_directory_iterator(); ++entry) {
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.') || fs::equivalent(*entry, outputs, ignored)) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(ignored) || !entry->exists(ignored)) {
      files.push_back(*entry);
    }
  }
  if (files.empty()) fail<InputError>("the folder '{}' holds no files", folder.string());
  std::ranges::sort(files);
  return files;
}

Status run_folder(const Arguments& arguments, const Runner& runner, const NamedPath& folder,
                  const std::vector<Data>& shared) {
  constexpr size_t kBarWidth = 30;
  const std::vector<fs::path> files = files_in(folder.path, arguments.folder);
  const bool has_bar = arguments.progress || is_error_stream_terminal();
  Report summary{{{"files", Json::array()}}};
  int failures = 0;
  for (size_t done = 0; const fs::path& file : files) {
    const std::string bar =
        text("[{:<{}}] {}/{}", std::string(kBarWidth * done / files.size(), '#'), kBarWidth, done, files.size());
    if (has_bar) std::cerr << bar << std::flush;
    Report report;
    try {
      std::vector<Data> feeds = shared;
      read_feed(runner.session(), {folder.name, file}, arguments.media, feeds);
      runner.session().reset_state();
      report = runner(feeds, file.lexically_relative(folder.path));
    } catch (const std::exception&) {
      report.json["error"] = describe_failure();
    }
    if (has_bar) std::cerr << '\r' << std::string(bar.size(), ' ') << '\r';
    const std::string shown = printable(file.string());
    if (report.json.contains("error")) {
      const auto message = report.json["error"]["message"].get<std::string>();
      std::cerr << "redpoll: " << (message.starts_with(shown) ? "" : shown + ": ") << message << "\n";
      ++failures;
    } else if (!arguments.json) {
      std::cout << shown << "\n" << report.lines << std::flush;
    }
    report.json["file"] = file.string();
    if (arguments.json) summary.json["files"].push_back(std::move(report.json));
    ++done;
  }
  summary.json["failed"] = failures;
  summary.lines = text("{} files, of which {} failed\n", files.size(), failures);
  summary.print(arguments);
  return failures == 0 ? Status::kSuccess : Status::kFindings;
}

}  // namespace

Status run(const Arguments& arguments) {
  const Runner runner(arguments);
  std::vector<Data> feeds(runner.session().feeds().size());
  std::optional<NamedPath> folder;
  for (const std::string& input : arguments.inputs) {
    const NamedPath named = NamedPath::parse(input);
    if (!fs::is_directory(named.path)) {
      read_feed(runner.session(), named, arguments.media, feeds);
    } else if (std::exchange(folder, named)) {
      fail<InputError>("only one input can be a folder");
    }
  }
  if (folder) return run_folder(arguments, runner, *folder, feeds);
  runner(feeds, {}).print(arguments);
  return Status::kSuccess;
}

}  // namespace redpoll::cli
