#include "nnapi/signature.hpp"

#include <cctype>

#include "nnapi/operation.hpp"

namespace redpoll::nnapi {
namespace {

struct Slot {
  char letter;
  Requirement requirement;
};

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos;
       text.remove_prefix(std::min(end + separator.size(), text.size()))) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

bool take(std::string_view& word, char mark) {
  if (!word.starts_with(mark)) return false;
  word.remove_prefix(1);
  return true;
}

int take_number(std::string_view& word) {
  int number = 0;
  for (; !word.empty() && std::isdigit(word[0]) != 0; word.remove_prefix(1)) number = 10 * number + (word[0] - '0');
  return number;
}

// One slot for each of `count` operands, if the list allows so many.
std::optional<std::vector<Slot>> expand(std::string_view list, size_t count) {
  std::vector<Slot> slots;
  const std::vector<std::string_view> words = split(list, " ");
  for (std::string_view word : words) {
    if (take(word, '[') && slots.size() == count) break;
    Slot slot{word[0]};
    word.remove_prefix(1);
    const bool is_bound = take(word, '<');
    if (const int rank = take_number(word); rank > 0) slot.requirement = {is_bound ? 0 : rank, rank};
    slot.requirement.is_optional = take(word, '?');
    size_t repeats = take(word, '*') ? take_number(word) : 1;
    if (take(word, '+') && count > words.size()) repeats += count - words.size();
    slots.insert(slots.end(), repeats, slot);
  }
  return slots.size() == count ? std::optional(slots) : std::nullopt;
}

bool has_type(char letter, const OperandType& type, const OperandType& t) {
  const char actual = type.kind->letter;
  const bool is_half = t.kind->dtype == DType::kFloat16;
  const bool is_real = is_float(t.kind->dtype);
  // clang-format off
  switch (letter) {
    case '.': return true;
    case 'X': return type.kind->is_tensor();
    case 'T': return type.kind == t.kind;
    case '=': return type.kind == t.kind && type.encoding == t.encoding;
    case 'W': return type.kind == t.kind || (!is_real && actual == 'P');
    case 'C': return is_real ? type.kind == t.kind : actual == 'I';
    case 'R': return is_real ? type.kind == t.kind : actual == 'U';
    case 'A': return is_real ? type.kind == t.kind : actual == 'Z';
    case 'x': return actual == (is_half ? 'h' : 'f');
    case 'v': return actual == (is_half ? 'h' : (is_real ? 'f' : 'i'));
    default:  return actual == letter;
  }
  // clang-format on
}

// The position of the first operand that does not fit, counting on from the inputs to the outputs.
size_t first_misfit(const std::vector<Slot>& slots, const std::vector<const OperandType*>& types,
                    std::string_view allowed) {
  const auto t = static_cast<size_t>(std::ranges::find(slots, 'T', &Slot::letter) - slots.begin());
  if (t < slots.size() && allowed.find(types[t]->kind->letter) == std::string_view::npos) return t;
  for (size_t i = 0; i < slots.size(); ++i) {
    const Requirement& requirement = slots[i].requirement;
    const bool has_rank =
        !types[i]->has_rank() || requirement.is_optional || requirement.allows(std::ssize(types[i]->extents));
    if (!has_rank || !has_type(slots[i].letter, *types[i], *types[t < slots.size() ? t : i])) return i;
  }
  return slots.size();
}

}  // namespace

std::vector<Requirement> match_signature(const ModelDef& model, const OperationDef& operation) {
  const OperationEntry& entry = *operation.entry;
  const size_t inputs = operation.inputs.size();
  std::vector<const OperandType*> types;
  for (const auto* indices : {&operation.inputs, &operation.outputs}) {
    for (const uint32_t index : *indices) types.push_back(&model.operands[index].type);
  }
  std::optional<size_t> misfit;
  for (const std::string_view form : split(entry.forms, " | ")) {
    const std::vector<std::string_view> sides = split(form, " -> ");
    std::optional<std::vector<Slot>> slots = expand(sides[0], inputs);
    const std::optional<std::vector<Slot>> outputs = expand(sides[1], operation.outputs.size());
    if (!slots || !outputs) continue;
    slots->insert(slots->end(), outputs->begin(), outputs->end());
    misfit = std::max(misfit.value_or(0), first_misfit(*slots, types, entry.types));
    if (misfit < types.size()) continue;
    if (entry.check != nullptr) entry.check({model, operation});
    std::vector<Requirement> requirements;
    for (size_t i = 0; i < inputs; ++i) requirements.push_back((*slots)[i].requirement);
    return requirements;
  }
  validate(misfit.has_value(), "{} cannot have {} inputs and {} outputs", entry.name, inputs, operation.outputs.size());
  fail<ModelError>("{} {} of {} cannot be {} with the scale {}", *misfit < inputs ? "input" : "output",
                   *misfit < inputs ? *misfit : *misfit - inputs, entry.name, describe(*types[*misfit]),
                   types[*misfit]->scale);
}

}  // namespace redpoll::nnapi
