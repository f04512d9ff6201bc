#include "backends/vulkan/command_plan.hpp"

#include "backends/vulkan/layouts.hpp"

namespace redpoll::vulkan {
namespace {

// The layout aligns to kAlignment of its units.
constexpr int64_t kBytesPerUnit = kBindingAlignment / kAlignment;

// What no shader counts in its own trips: finding its operands, and the last sums of a workgroup.
constexpr int64_t kOtherTrips = 1024;

// Runs `action`, and names the step's node in any error.
void within_step(const Region::Step& step, FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error&) {
    rethrow_with_context(to_string(*step.origins.front()));
  }
}

// For each step, the slots in the arena that nothing after it reads.
std::vector<std::vector<int>> last_uses(const Region& region) {
  std::vector<std::vector<int>> lists(region.steps.size());
  std::vector<bool> seen(region.slots.size());
  for (const int result : region.results) seen[region.slots[result].root] = true;
  for (size_t i = region.steps.size(); i-- > 0;) {
    for (const int input : region.steps[i].inputs) {
      const int root = region.slots[input].root;
      if (!seen[root] && region.slots[root].is_in_arena()) lists[i].push_back(root);
      seen[root] = true;
    }
  }
  return lists;
}

}  // namespace

CommandPlan::CommandPlan(const Region& region, const Pipelines& pipelines, const Call& call, const DeviceTraits& traits)
    : region_(region), call_(call), traits_(traits) {
  for (const Region::Slot& slot : region.slots) {
    tensors_.emplace_back(slot.dtype, call.dims(slot.shape), nullptr);
    checked_count(tensors_.back().shape);
    places_.push_back({kFirstSlot + slot.root});
  }
  upload_inputs();
  const std::vector<std::vector<int>> expiring = last_uses(region);
  for (size_t i = 0; i < region.steps.size(); ++i) {
    within_step(region.steps[i], [&] { add_step(region.steps[i], pipelines[i]); });
    for (const int slot : expiring[i]) remove(places_[slot]);
  }
  download_results();
  sizes_.arena = layout_.peak() * kBytesPerUnit;
}

int64_t CommandPlan::bytes_of(int slot) const {
  return tensors_[slot].count() * static_cast<int64_t>(size_of(region_.slots[slot].stored));
}

CommandPlan::Place CommandPlan::place(int64_t bytes) {
  check_bindable(bytes);
  return {kArena, layout_.place(padded_bytes(bytes) / kBytesPerUnit) * kBytesPerUnit, padded_bytes(bytes)};
}

void CommandPlan::remove(const Place& place) {
  layout_.remove(place.offset / kBytesPerUnit, place.bytes / kBytesPerUnit);
}

void CommandPlan::check_bindable(int64_t bytes) const {
  if (padded_bytes(bytes) > traits_.max_binding_bytes)
    fail<LimitError>("a tensor of {} bytes is beyond the {} that this GPU lets a shader read", bytes,
                     traits_.max_binding_bytes);
}

void CommandPlan::upload(const Place& target, int64_t bytes, std::function<void(std::byte*)> write) {
  if (bytes == 0) return;
  uploads_.push_back({sizes_.upload, std::move(write)});
  commands_.push_back({{kArena, target.offset, bytes}, {{kUploads, sizes_.upload, bytes}}});
  sizes_.upload += round_up(bytes, kAlignment);
}

void CommandPlan::upload_inputs() {
  for (int number = 0; number < std::ssize(region_.slots); ++number) {
    const Region::Slot& slot = region_.slots[number];
    if (slot.home != Region::Slot::Home::kUploaded) continue;
    places_[number] = place(bytes_of(number));
    upload(places_[number], bytes_of(number), [&source = call_.input(slot.input), &slot](std::byte* target) {
      convert_elements(source.dtype, source.data, slot.stored, target, source.count());
    });
  }
}

// Tables are small, and stay to the end.
CommandPlan::Place CommandPlan::upload_table(const Table& table) {
  if (!table.fill) return {};
  if (const auto shared = shared_tables_.find(table.key); shared != shared_tables_.end()) return shared->second;
  const int64_t bytes = checked_mul(table.words, sizeof(int));
  const Place target = place(bytes);
  upload(target, bytes, [&table, &step = region_.steps[steps_.size() - 1]](std::byte* words) {
    within_step(step, [&] { table.fill(reinterpret_cast<int*>(words)); });
  });
  if (!table.key.empty()) shared_tables_[table.key] = target;
  return target;
}

void CommandPlan::add_step(const Region::Step& step, std::span<plugin::Pipeline* const> pipelines) {
  std::vector<const TensorRef*> tensors;
  for (const int number : step.inputs) {
    const Region::Slot& slot = region_.slots[number];
    tensors.push_back(slot.home == Region::Slot::Home::kHost ? &call_.input(slot.input) : &tensors_[number]);
  }
  tensors.push_back(&tensors_[step.output]);
  const std::span all(tensors);
  steps_.push_back({std::move(tensors), {all.first(step.inputs.size()), all.last(1), call_.dims, call_.segments}});
  StepState& state = steps_.back();
  check_bindable(bytes_of(step.output));
  if (region_.slots[step.output].is_in_arena()) places_[step.output] = place(bytes_of(step.output));
  if (tensors_[step.output].count() == 0) return;

  const DeviceOp& op = *step.op;
  state.work = op.prepare(state.call);
  const Place table = upload_table(state.work.table);
  const Place scratch = place(state.work.scratch_floats * static_cast<int64_t>(sizeof(float)));
  const auto place_of = [&](const Binding& binding) {
    if (const std::optional<int> slot = step.slot_of(binding)) return places_[region_.slots[*slot].root];
    if (binding.kind == Binding::Kind::kNothing) return Place{};
    return binding.kind == Binding::Kind::kTable ? table : scratch;
  };
  state.first_command = commands_.size();
  for (const Work::Dispatch& dispatch : state.work.dispatches) {
    if (dispatch.trips + kOtherTrips > traits_.max_trips)
      fail<LimitError>("its loops are longer than the {} rounds that this driver lets a shader make",
                       traits_.max_trips);
    const Pass& pass = op.passes[dispatch.pass];
    glsl::Common common = (op.has_chain(pass) ? op.chain.value() : Chain()).parameters(state.call);
    common.groups = to_int(dispatch.groups);
    const auto head = std::as_bytes(std::span(&common, 1));
    Command command{place_of(pass.target), {}, pipelines[dispatch.pass], {head.begin(), head.end()}, dispatch.groups};
    command.parameters.insert(command.parameters.end(), dispatch.parameters.begin(), dispatch.parameters.end());
    for (const Binding& binding : op.bindings(pass)) command.operands.push_back(place_of(binding));
    commands_.push_back(std::move(command));
  }
  remove(scratch);
}

void CommandPlan::download_results() {
  for (const int result : region_.results) {
    const int64_t bytes = bytes_of(result);
    const Place& source = places_[region_.slots[result].root];
    download_offsets_.push_back(sizes_.download);
    if (bytes > 0) commands_.push_back({{kDownloads, sizes_.download, bytes}, {{source.buffer, source.offset, bytes}}});
    sizes_.download += round_up(bytes, kAlignment);
  }
}

void CommandPlan::write_uploads(std::byte* uploads) const {
  for (const Upload& upload : uploads_) upload.write(uploads + upload.offset);
}

std::vector<plugin::Command> CommandPlan::commands(std::span<const BufferPtr> buffers) const {
  const auto range_of = [&](const Place& place) {
    if (place.buffer < 0) return plugin::Range{};
    const Buffer& buffer = *buffers[place.buffer];
    return place.bytes == 0 ? buffer.whole() : buffer.range(place.offset, place.bytes);
  };
  std::vector<plugin::Command> all;
  for (const Command& command : commands_) {
    all.push_back({command.pipeline,
                   range_of(command.target),
                   {},
                   command.parameters.data(),
                   command.parameters.size(),
                   command.groups});
    std::ranges::transform(command.operands, all.back().operands, range_of);
  }
  return all;
}

void CommandPlan::read_downloads(const std::byte* downloads) const {
  for (size_t i = 0; i < region_.results.size(); ++i) {
    const TensorRef& target = call_.output(i);
    convert_elements(region_.slots[region_.results[i]].stored, downloads + download_offsets_[i], target.dtype,
                     target.data, target.count());
  }
}

std::vector<Recorder::Record> CommandPlan::records(std::span<const double> end_times) const {
  const auto time_before = [&](size_t command) { return command == 0 ? 0 : end_times[command - 1]; };
  std::vector<Recorder::Record> all;
  for (size_t i = 0; i < steps_.size(); ++i) {
    const StepState& state = steps_[i];
    const double start = time_before(state.first_command);
    all.push_back({.op = region_.steps[i].op->name(),
                   .method = state.work.method,
                   .note = region_.steps[i].note,
                   .origins = region_.steps[i].origins,
                   .outputs = {state.call.output()},
                   .float_operations = state.work.float_operations,
                   .start = start,
                   .seconds = time_before(state.first_command + state.work.dispatches.size()) - start});
    for (const TensorRef* input : state.call.inputs) all.back().inputs.push_back(*input);
  }
  return all;
}

}  // namespace redpoll::vulkan
