#include <cstring>

#include "base/allowance.hpp"
#include "import/custom_operators.hpp"
#include "import/tflite/fields.hpp"
#include "import/tflite/model.hpp"
#include "import/tflite/tensor_reader.hpp"

namespace redpoll::tflite {
namespace {

// A body is built a few times while its types settle, so each level of nesting multiplies the work.
constexpr int64_t kBuildsPerBody = 3;
constexpr int kMaxNesting = 16;

std::vector<int64_t> called_graphs(const schema::Operator& op) {
  if (const auto* options = op.options_as_If()) return {options->then_graph(), options->else_graph()};
  if (const auto* options = op.options_as_While()) return {options->condition_graph(), options->body_graph()};
  if (const auto* options = op.more_options_as_Composite()) return {options->graph()};
  if (const auto* options = op.more_options_as_ScatterSlices()) return {options->graph()};
  if (const auto* options = op.more_options_as_ReduceWindow()) return {options->graph()};
  if (const auto* options = op.more_options_as_Case(); options != nullptr && options->graphs() != nullptr)
    return {options->graphs()->begin(), options->graphs()->end()};
  return {};
}

class Parser {
 public:
  explicit Parser(const ModelSource& source) : source_(source), file_(verified(source.bytes)), reader_(source, file_) {}

  Model parse() && {
    model_.metadata = metadata_of(source_, file_);
    const schema::Signature* signature = source_.signature.empty() ? nullptr : &find_signature();
    model_.main_index = signature != nullptr ? signature->graph() : (source_.subgraph ? source_.subgraph->index : 0);
    model_.main = *subgraph(model_.main_index, 0).graph;
    Subgraph& main = model_.main;
    if (signature != nullptr) {
      const std::set<TensorPtr> own(main.inputs.begin(), main.inputs.end());
      main.inputs = ports(signature->inputs(), model_.input_names);
      main.outputs = ports(signature->outputs(), model_.output_names);
      validate(own == std::set(main.inputs.begin(), main.inputs.end()), "the signature's inputs are not its graph's");
    } else {
      for (const TensorPtr& input : main.inputs) model_.input_names.push_back(input->name);
      for (const TensorPtr& output : main.outputs) model_.output_names.push_back(output->name);
    }
    return std::move(model_);
  }

 private:
  struct Parsed {
    std::shared_ptr<const Subgraph> graph;  // Null while it is being read.
    int64_t work = 1;
  };

  const schema::Signature& find_signature() {
    std::vector<std::string> names;
    for (size_t i = 0; file_.signatures() != nullptr && i < file_.signatures()->size(); ++i) {
      const schema::Signature& signature = *file_.signatures()->Get(i);
      const std::string name = reader_.name(signature.name());
      if (name == source_.signature) return signature;
      names.push_back("'" + name + "'");
    }
    fail<InputError>("the model has no signature '{}'; {}", printable(source_.signature),
                     names.empty() ? "it has none" : "its signatures are " + join(names));
  }

  std::vector<TensorPtr> ports(const flatbuffers::Vector<flatbuffers::Offset<schema::Port>>* list,
                               std::vector<std::string>& names) {
    std::vector<TensorPtr> tensors;
    for (size_t i = 0; list != nullptr && i < list->size(); ++i) {
      names.push_back(reader_.name(list->Get(i)->name()));
      tensors.push_back(tensor_at(model_.main, list->Get(i)->tensor()));
    }
    return tensors;
  }

  static TensorPtr tensor_at(const Subgraph& graph, int64_t index) {
    validate(index >= 0 && index < std::ssize(graph.tensors), "there is no tensor number {}", index);
    return graph.tensors[index];
  }

  std::vector<TensorPtr> tensors_at(const Subgraph& graph, const flatbuffers::Vector<int32_t>* list,
                                    bool may_omit = false) {
    std::vector<TensorPtr> tensors;
    for (const int64_t index : reader_.integers(list))
      tensors.push_back(may_omit && index == -1 ? nullptr : tensor_at(graph, index));
    return tensors;
  }

  const Parsed& subgraph(int64_t index, int depth) {
    const auto [entry, is_new] = parsed_.try_emplace(index);
    Parsed& parsed = entry->second;
    validate(is_new || parsed.graph, "subgraph {} calls itself", index);
    if (!is_new) return parsed;
    if (depth > kMaxNesting) fail<LimitError>("subgraphs are nested more than {} deep", kMaxNesting);

    const schema::Subgraph& stored = entry_of(file_.subgraphs(), index, "subgraph");
    auto graph = std::make_shared<Subgraph>();
    read_tensors(stored, *graph);
    graph->inputs = tensors_at(*graph, stored.inputs());
    graph->outputs = tensors_at(*graph, stored.outputs());
    for (size_t i = 0; stored.operators() != nullptr && i < stored.operators()->size(); ++i) {
      const schema::Operator& op = *stored.operators()->Get(i);
      if (const auto* once = op.options_as_CallOnce()) add_initializer(subgraph(once->graph(), depth + 1).graph);
      const std::shared_ptr<OperatorDef> def = read_operator(op, *graph);
      for (const int64_t callee : called_graphs(op)) {
        const Parsed& body = subgraph(callee, depth + 1);
        def->subgraphs.push_back(body.graph);
        def->uses_state = def->uses_state || body.graph->uses_state;
        parsed.work += kBuildsPerBody * body.work;
      }
      if (++parsed.work > kMaxNodes) fail<LimitError>("the subgraphs expand to more than {} operators", kMaxNodes);
      graph->uses_state = graph->uses_state || def->uses_state;
      graph->operators.push_back(def);
    }
    parsed.graph = std::move(graph);
    return parsed;
  }

  void add_initializer(const std::shared_ptr<const Subgraph>& graph) {
    if (std::ranges::count(model_.initializers, graph) == 0) model_.initializers.push_back(graph);
  }

  void read_tensors(const schema::Subgraph& stored, Subgraph& graph) {
    std::set<std::string> names;
    for (size_t i = 0; stored.tensors() != nullptr && i < stored.tensors()->size(); ++i) {
      const schema::Tensor& tensor = *stored.tensors()->Get(i);
      count_structure<TensorDef>();
      const auto def = std::make_shared<TensorDef>(reader_.describe(tensor));
      // Names may be absent or repeated, but inputs and outputs go by them.
      while (def->name.empty() || !names.insert(def->name).second) def->name += text("#{}", i);
      reader_.read_blocks(stored, tensor, *def);
      std::optional<Tensor> elements = reader_.elements(tensor, *def);
      if (tensor.is_variable()) {
        def->variable = model_.variables.size();
        model_.variables.push_back(elements ? *elements : zeros_like(*def));
      } else if (elements || std::ranges::count(def->shape, 0) > 0) {
        graph.constants[def] = elements ? *elements : zeros_like(*def);
      }
      graph.tensors.push_back(def);
    }
  }

  Tensor zeros_like(const TensorDef& def) const {
    Tensor tensor = source_.memory.tensor(def.encoding.dtype, def.shape);
    const TensorRef elements(tensor);
    if (tensor.dtype() == DType::kString) {
      std::memset(elements.data, 0, elements.bytes());
      return source_.memory.keep(tensor);
    }
    for (int64_t i = 0; i < elements.count(); ++i) elements.set(i, def.encoding.zero_point());
    return tensor;
  }

  std::string operator_name(const schema::OperatorCode& stored) {
    const auto code = std::max(stored.code(), static_cast<schema::Builtin>(stored.short_code()));
    if (code == schema::Builtin::CUSTOM) return "custom." + reader_.name(stored.custom_name());
    const std::string name = schema::EnumNameBuiltin(code);
    return name.empty() ? text("number {}", static_cast<int>(code)) : name;
  }

  std::shared_ptr<OperatorDef> read_operator(const schema::Operator& op, const Subgraph& graph) {
    count_structure<OperatorDef>();
    auto def = std::make_shared<OperatorDef>();
    const schema::OperatorCode& code = entry_of(file_.codes(), op.code_index(), "operator code");
    def->name = operator_name(code);
    if (def->name.starts_with("custom.")) def->custom = find_custom_operator(source_, reader_.name(code.custom_name()));
    def->missing = find_unknown_field(source_.bytes, code, op);
    def->inputs = tensors_at(graph, op.inputs(), true);
    def->outputs = tensors_at(graph, op.outputs());
    def->intermediates = tensors_at(graph, op.intermediates());
    reader_.charge(count_listed_options(source_.bytes, op));
    if (op.options() != nullptr) {
      def->options.type = op.options_type();
      def->options.value = schema::OptionsUnion::UnPack(op.options(), op.options_type(), nullptr);
    }
    if (op.more_options() != nullptr) {
      def->more_options.type = op.more_options_type();
      def->more_options.value = schema::MoreOptionsUnion::UnPack(op.more_options(), op.more_options_type(), nullptr);
    }
    def->custom_options = reader_.bytes(op.custom_options(), op.custom_offset(), op.custom_size());
    reader_.charge(def->custom_options.size());
    if (const auto* handle = def->options.AsVarHandle()) {
      const std::string name = text("variable {:?} in {:?}", handle->name, handle->container);
      const auto [entry, is_new] = model_.resources.try_emplace(name, model_.variables.size());
      if (is_new) model_.variables.push_back(source_.memory.tensor(kUnassigned, {0}));
      def->handle = entry->second;
    }
    if (const auto* table = def->options.AsHashtable()) {
      const auto [entry, is_new] = tables_.try_emplace(table->id, model_.variables.size());
      if (is_new) model_.variables.insert(model_.variables.end(), 2, source_.memory.tensor(kUnassigned, {0}));
      def->handle = entry->second;
    }
    def->uses_state = std::ranges::any_of(def->inputs, [](const TensorPtr& input) {
      return input && (input->variable || input->kind == TensorDef::Kind::kHandle);
    });
    for (const TensorPtr& output : def->outputs) def->uses_state = def->uses_state || output->variable;
    return def;
  }

  const ModelSource& source_;
  const schema::Model& file_;
  FileReader reader_;
  Model model_;
  std::map<int64_t, Parsed> parsed_;
  std::map<int, size_t> tables_;
};

}  // namespace

const schema::Model& verified(std::string_view bytes) {
  // A larger file keeps its buffers after the flatbuffer.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  validate(schema::VerifyModelBuffer(verifier), "the TFLite file is damaged or cut short");
  const schema::Model& file = *schema::GetModel(bytes.data());
  if (file.version() != 3) fail<UnsupportedError>("the model needs version {} of TFLite's format", file.version());
  return file;
}

Model parse_model(const ModelSource& source) { return Parser(source).parse(); }

}  // namespace redpoll::tflite
