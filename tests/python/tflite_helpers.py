"""Making small TFLite models, and comparing them with LiteRT's reference kernels."""

from dataclasses import dataclass, replace

import flatbuffers
import numpy as np
import redpoll
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx_helpers import assert_close, noise, plain

# The tables of options whose names do not follow from the operator's.
OPTIONS = {
    "Pool2D": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD",
    "Conv3D": "CONV_3D_TRANSPOSE",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "Random": "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL",
    "L2Norm": "L2_NORMALIZATION",
}


@dataclass
class Tensor:
    """With `data` it is an input of the model, unless it is constant or a variable. Without, it is a result."""

    data: np.ndarray | None = None
    dtype: object = None  # A numpy type, or the format's name for one.
    scale: object = None
    zero: object = 0
    axis: int = 0
    shape: tuple | None = None
    signature: tuple | None = None
    is_constant: bool = False
    is_variable: bool = False
    sparsity: object = None
    blocks: tuple | None = None  # The scales, and how many neighbours share each or the shape that does.


def const(data, dtype=None, **more):
    """Python's integers become int32, and its floats float32."""
    if not isinstance(data, np.ndarray | np.generic):
        data = np.asarray(data)
        data = data.astype({"i": np.int32, "f": np.float32}.get(data.dtype.kind, data.dtype))
    return Tensor(np.asarray(data), dtype, is_constant=True, **more)


def quantized(*shape, dtype=np.int8, scale=0.05, zero=0, seed=0, **more):
    return Tensor(noise(*shape, dtype=dtype, seed=seed), scale=scale, zero=zero, **more)


def result(dtype=np.float32, scale=None, zero=0, **more):
    return Tensor(None, dtype, scale, zero, **more)


def variable(*shape, dtype=np.float32, **more):
    return Tensor(dtype=dtype, shape=shape, is_variable=True, **more)


def table(kind, /, **fields):
    made = getattr(schema, kind + "T")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


def options_of(op):
    name = next((name for name, users in OPTIONS.items() if op in users.split()), op.replace("_", ""))
    names = [*vars(schema.BuiltinOptions), *vars(schema.BuiltinOptions2)]
    return next(known for known in names if known.lower() == f"{name}options".lower())


class Graph:
    def __init__(self, model):
        self.model, self.feeds = model, {}
        self.stored = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.number = len(model.stored.subgraphs)
        model.stored.subgraphs.append(self.stored)

    def add(self, item):
        """The index of a tensor. An int is one already, an array is an input, and None is left out."""
        if item is None or type(item) is int:
            return -1 if item is None else item
        item = item if isinstance(item, Tensor) else Tensor(np.asarray(item))
        scales_index = item.blocks and self.add(const(item.blocks[0]))
        index = len(self.stored.tensors)
        dtype = item.dtype or item.data.dtype
        shape = item.shape or (() if item.data is None else item.data.shape)
        stored = table(
            "Tensor",
            name=f"t{index}",
            type=getattr(schema.TensorType, dtype if isinstance(dtype, str) else np.dtype(dtype).name.upper()),
            shape=list(shape),
            shapeSignature=item.signature,
            isVariable=item.is_variable,
            sparsity=item.sparsity,
        )
        if item.scale is not None:
            scales = np.atleast_1d(item.scale).tolist()
            stored.quantization = table(
                "QuantizationParameters",
                scale=scales,
                zeroPoint=np.broadcast_to(item.zero, len(scales)).tolist(),
                quantizedDimension=item.axis,
            )
        if item.blocks:
            size = {"blockSize" if isinstance(item.blocks[1], int) else "blockShape": item.blocks[1]}
            stored.quantization = table(
                "QuantizationParameters",
                detailsType=schema.QuantizationDetails.BlockwiseQuantization,
                details=table("BlockwiseQuantization", scales=scales_index, zeroPoints=-1, **size),
            )
        if item.is_constant:
            stored.buffer = len(self.model.stored.buffers)
            self.model.stored.buffers.append(table("Buffer", data=np.frombuffer(item.data.tobytes(), np.uint8)))
        elif item.data is not None:
            self.stored.inputs.append(index)
            self.feeds[stored.name] = item.data
        self.stored.tensors.append(stored)
        return index

    def op(self, name, /, inputs, outputs=np.float32, custom=None, intermediates=(), **options):
        """Returns the index of its output, or a list if `outputs` is one."""
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        codes = self.model.stored.operatorCodes
        codes.append(table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
        codes[-1].version = 2 if name == "BROADCAST_TO" else 1  # It never had a first version.
        if code == schema.BuiltinOperator.CUSTOM:
            codes[-1].customCode = name
        listed = outputs if isinstance(outputs, list) else [outputs]
        stored = table(
            "Operator",
            opcodeIndex=len(codes) - 1,
            inputs=[self.add(item) for item in inputs],
            outputs=[self.add(item if isinstance(item, Tensor) else result(item)) for item in listed],
            intermediates=[self.add(item) for item in intermediates],
            customOptions=custom and list(custom),
        )
        if options:
            kind = options_of(name)
            if hasattr(schema.BuiltinOptions, kind):
                stored.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
                stored.builtinOptions = table(kind, **options)
            else:
                stored.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
                stored.builtinOptions2 = table(kind, **options)
        self.stored.operators.append(stored)
        return stored.outputs if isinstance(outputs, list) else stored.outputs[0]

    def returns(self, *outputs):
        self.stored.outputs = list(outputs)
        return self


class Model:
    def __init__(self):
        self.stored = table(
            "Model", version=3, operatorCodes=[], subgraphs=[], buffers=[table("Buffer")], signatureDefs=[]
        )
        self.main = Graph(self)

    def sign(self, name, graph, inputs, outputs):
        def ports(named):
            return [table("TensorMap", name=key, tensorIndex=index) for key, index in named.items()]

        self.stored.signatureDefs.append(
            table(
                "SignatureDef",
                signatureKey=name,
                subgraphIndex=graph.number,
                inputs=ports(inputs),
                outputs=ports(outputs),
            )
        )

    def __bytes__(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.stored.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def one_operator(name, /, inputs, outputs=np.float32, **more):
    model = Model()
    model.main.returns(*model.main.op(name, inputs, outputs if isinstance(outputs, list) else [outputs], **more))
    return model


def with_constants_fed(inputs):
    return [replace(item, is_constant=False) if isinstance(item, Tensor) else item for item in inputs]


def litert(model, resolver):
    return runner(Interpreter(model_content=bytes(model), experimental_op_resolver_type=resolver))


def runner(interpreter):
    interpreter.allocate_tensors()

    def run(feeds):
        for detail in interpreter.get_input_details():
            if tuple(detail["shape"]) != feeds[detail["name"]].shape:
                interpreter.resize_tensor_input(detail["index"], feeds[detail["name"]].shape)
        interpreter.allocate_tensors()
        for detail in interpreter.get_input_details():
            interpreter.set_tensor(detail["index"], feeds[detail["name"]])
        interpreter.invoke()
        return {detail["name"]: interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()}

    return run


def assert_matches_litert(model, *all_feeds, like=None, resolver=OpResolverType.BUILTIN_REF, **tolerances):
    """Optimised and plain runs give what LiteRT's do, one after another, for the model or for one `like` it."""
    reference = litert(like or model, resolver)
    engines = [redpoll.load(bytes(model)), plain(bytes(model))]
    for feeds in all_feeds or [model.main.feeds]:
        wanted = reference(feeds)
        for engine in engines:
            for got, want in zip(engine.run(feeds).values(), wanted.values(), strict=True):
                assert_close(got, want, **tolerances)
