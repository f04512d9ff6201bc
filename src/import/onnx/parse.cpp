// Each function reads one kind of message. The numbers are its fields in ONNX's schema.
#include "import/custom_operators.hpp"
#include "import/onnx/proto.hpp"
#include "import/onnx/tensor_reader.hpp"
#include "import/onnx/wire.hpp"

namespace redpoll::onnx {
namespace {

std::string domain_name(Fields& in) {
  std::string name = in.name();
  return name == "ai.onnx" ? "" : name;
}

std::string qualified(const std::string& domain, const std::string& op) {
  return domain.empty() ? op : domain + "." + op;
}

void read_opset(std::string_view message, Opsets& opsets) {
  std::string domain;
  int64_t version = 0;
  for (Fields in(message); const auto field = in.next();) {
    if (field == 1) domain = domain_name(in);
    if (field == 2) version = in.integer();
  }
  opsets[domain] = std::max(opsets[domain], version);
}

// Files mark a size that varies with a name, with nothing, with -1 or with 0.
Dimension read_dimension(std::string_view message) {
  count_structure<Dimension>();
  Dimension dimension = std::string();
  for (Fields in(message); const auto field = in.next();) {
    if (field == 2) dimension = in.name();
    if (const int64_t extent = field == 1 ? in.integer() : 0; extent > 0) dimension = extent;
  }
  return dimension;
}

void read_tensor_type(std::string_view message, DeclaredType& type) {
  for (Fields in(message); const auto field = in.next();) {
    try {
      if (const int64_t code = field == 1 ? in.integer() : 0; code != 0) type.info.dtype = dtype_from(code);
    } catch (const UnsupportedError& error) {
      type.missing = error.what();
    }
    if (field != 2) continue;
    type.info.shape.emplace();
    for (Fields shape(in.bytes()); const auto entry = shape.next();) {
      if (entry == 1) type.info.shape->push_back(read_dimension(shape.bytes()));
    }
  }
}

// The values are single numbers or strings, whatever shape the file gives them.
void read_map_type(std::string_view message, DeclaredType& type) {
  for (Fields in(message); const auto field = in.next();) {
    if (field == 1) type.info.key_dtype = dtype_from(in.integer());
    for (Fields values(field == 2 ? in.bytes() : ""); const auto kind = values.next();) {
      if (kind == 1) read_tensor_type(values.bytes(), type);
    }
  }
  type.info.shape.reset();
  if (!type.info.key_dtype || !type.info.dtype || type.info.is_optional) type.missing = "nested and optional maps";
}

void read_type(std::string_view message, DeclaredType& type) {
  for (Fields in(message); const auto field = in.next();) {
    if (field == 1) read_tensor_type(in.bytes(), type);
    if (field == 5) read_map_type(in.bytes(), type);
    if (field == 8) type.missing = "sparse inputs and outputs";
    if (field != 4 && field != 9) continue;
    if (type.info.is_sequence || (field == 9 && type.info.is_optional)) {
      type.missing = "nested sequences and optionals";
      return;
    }
    (field == 4 ? type.info.is_sequence : type.info.is_optional) = true;
    for (Fields wrapper(in.bytes()); const auto entry = wrapper.next();) {
      if (entry == 1) read_type(wrapper.bytes(), type);
    }
  }
}

DeclaredType read_value_info(std::string_view message) {
  count_structure<DeclaredType>();
  DeclaredType type;
  for (Fields in(message); const auto field = in.next();) {
    if (field == 1) type.info.name = in.name();
    if (field == 2) read_type(in.bytes(), type);
  }
  return type;
}

class Parser {
 public:
  explicit Parser(const ModelSource& source) : source_(source), tensors_(source) {}

  ModelProto read_model(std::string_view message) {
    ModelProto model{metadata_of(message)};  // First, since reading the weights lets go of their pages.
    bool has_graph = false;
    for (Fields in(message); const auto field = in.next();) {
      if (field == 1) model.ir_version = in.integer();
      if (field == 7) model.graph = read_graph(in.bytes(), 0);
      if (field == 8) read_opset(in.bytes(), model.opsets);
      if (field == 25) read_function(in.bytes(), model);
      has_graph = has_graph || field == 7;
    }
    validate(has_graph, "this is no model in a format that Redpoll reads: it holds no ONNX graph");
    return model;
  }

 private:
  GraphProto read_graph(std::string_view message, int depth) {
    if (depth > kMaxNesting) fail<LimitError>("subgraphs nest more than {} deep", kMaxNesting);
    GraphProto graph;
    for (Fields in(message); const auto field = in.next();) {
      if (field == 1) graph.nodes.push_back(read_node(in.bytes(), depth));
      if (field == 5) graph.initializers.insert(tensors_.read(in.bytes()));
      if (field == 11) graph.inputs.push_back(read_value_info(in.bytes()));
      if (field == 12) graph.outputs.push_back(read_value_info(in.bytes()));
      if (field == 15) graph.initializers.insert(tensors_.read_sparse(in.bytes()));
    }
    for (DeclaredType& input : std::exchange(graph.inputs, {}))
      (graph.initializers.contains(input.info.name) ? graph.defaults : graph.inputs).push_back(std::move(input));
    return graph;
  }

  std::shared_ptr<NodeProto> read_node(std::string_view message, int depth) {
    count_structure<NodeProto>();
    auto node = std::make_shared<NodeProto>();
    for (Fields in(message); const auto field = in.next();) {
      if (field == 1) node->inputs.push_back(in.name());
      if (field == 2) node->outputs.push_back(in.name());
      if (field == 3) node->name = in.name();
      if (field == 4) node->op = in.name();
      if (field == 5) read_attribute(in.bytes(), depth, node->attributes);
      if (field == 7) node->domain = domain_name(in);
      if (field == 8) node->overload = in.name();
    }
    node->op = qualified(node->domain, node->op);
    node->custom = find_custom_operator(source_, node->op);
    if (node->name.empty() && !node->outputs.empty()) node->name = node->outputs[0];
    return node;
  }

  void read_attribute(std::string_view message, int depth, Attributes& attributes) {
    count_structure<Attribute>();
    std::string name;
    Attribute attribute;
    for (Fields in(message); const auto field = in.next();) {
      if (field == 1) name = in.name();
      if (field == 2) attribute.real = in.real();
      if (field == 3) attribute.integer = in.integer();
      if (field == 4) attribute.text = in.string();
      if (field == 5) attribute.tensor = tensors_.read(in.bytes()).second;
      if (field == 6) attribute.graph = std::make_shared<GraphProto>(read_graph(in.bytes(), depth + 1));
      if (field == 7) in.append(attribute.reals);
      if (field == 8) in.append(attribute.integers);
      if (field == 9) attribute.texts.push_back(in.string());
      if (field == 14) read_type(in.bytes(), attribute.type.emplace());
      if (field == 20) attribute.kind = static_cast<Attribute::Kind>(in.integer());
      if (field == 21) attribute.reference = in.name();
      if (field == 22) attribute.tensor = tensors_.read_sparse(in.bytes()).second;
    }
    attributes[name] = std::move(attribute);
  }

  void read_function(std::string_view message, ModelProto& model) {
    count_structure<FunctionProto>();
    FunctionProto function;
    std::string name;
    std::string domain;
    std::string overload;
    for (Fields in(message); const auto field = in.next();) {
      if (field == 1) name = in.name();
      if (field == 4) function.body.inputs.push_back({{in.name()}});
      if (field == 5) function.body.outputs.push_back({{in.name()}});
      if (field == 7) function.body.nodes.push_back(read_node(in.bytes(), 0));
      if (field == 9) read_opset(in.bytes(), function.opsets);
      if (field == 10) domain = domain_name(in);
      if (field == 11) read_attribute(in.bytes(), 0, function.defaults);
      if (field == 13) overload = in.name();
    }
    model.functions[{qualified(domain, name), overload}] = std::move(function);
  }

  const ModelSource& source_;
  TensorReader tensors_;
};

}  // namespace

ModelProto parse_model(const ModelSource& source) {
  try {
    return Parser(source).read_model(source.bytes);
  } catch (const protozero::end_of_buffer_exception&) {
    fail<UnreadableError>("the file ends in the middle of an ONNX message: it is cut short, or is no model");
  } catch (const protozero::exception&) {
    fail<UnreadableError>("the file is damaged, or is no model in a format that Redpoll reads");
  }
}

}  // namespace redpoll::onnx
