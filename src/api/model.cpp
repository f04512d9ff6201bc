#include <redpoll/redpoll.hpp>

#include "api/profile.hpp"
#include "api/session.hpp"
#include "base/error.hpp"
#include "base/watch.hpp"

namespace redpoll {
namespace {

std::vector<Data> in_order(const Session& session, const NamedData& feeds) {
  std::vector<Data> ordered(session.feeds().size());
  for (const auto& [name, data] : feeds) {
    const int index = session.input_index(name);
    if (index >= 0 && !std::exchange(ordered[index], data).is_none())
      fail<InputError>("input '{}' is given twice", name);
  }
  return ordered;
}

}  // namespace

std::string_view version() { return REDPOLL_VERSION; }

const Data& NamedData::at(std::string_view name) const {
  std::vector<std::string> names;
  for (const auto& [own_name, data] : entries_) {
    if (own_name == name) return data;
    names.push_back("'" + own_name + "'");
  }
  fail<InputError>("there is no '{}' among {}", name, join(names));
}

const Tensor& NamedData::operator[](size_t index) const {
  if (index >= entries_.size()) fail<InputError>("there is no entry {} among {}", index, entries_.size());
  return entries_[index].second.tensor();
}

Model Model::load(const std::filesystem::path& path, const Options& options) {
  return Model(std::make_shared<Session>(path, options));
}

Model Model::load(std::span<const std::byte> bytes, const Options& options) {
  return Model(
      std::make_shared<Session>(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()), options));
}

const std::vector<TensorInfo>& Model::inputs() const { return session_->inputs(); }
const std::vector<TensorInfo>& Model::outputs() const { return session_->outputs(); }
const std::map<std::string, std::string>& Model::metadata() const { return session_->metadata().custom; }

std::vector<StepProfile> Model::profile(const NamedData& feeds) const {
  return redpoll::profile(*session_, in_order(*session_, feeds));
}

void Model::reset_state() const { session_->reset_state(); }

NamedData Model::run(const NamedData& feeds) const { return run(feeds, {}); }

NamedData Model::run(const Tensor& input) const {
  session_->expect_one_input();
  return run({{inputs()[0].name, input}});
}

NamedData Model::run(const NamedData& feeds, const NamedData& buffers, const RunOptions& options) const {
  const Watch watch(options);
  return run(feeds, buffers);
}

NamedData Model::run(const NamedData& feeds, const NamedData& buffers) const {
  std::vector<const Tensor*> targets(buffers.size() > 0 ? outputs().size() : 0);
  for (const auto& [name, data] : buffers) {
    if (std::exchange(targets[session_->output_index(name)], &data.tensor()) != nullptr)
      fail<InputError>("output '{}' has two buffers", name);
  }
  NamedData results;
  for (Data& result : session_->run(in_order(*session_, feeds), targets))
    results.add(outputs()[results.size()].name, std::move(result));
  return results;
}

}  // namespace redpoll
