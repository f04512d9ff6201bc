"""The models that the client opens."""

import numpy as np
import onnx
from onnx import helper
from onnx_helpers import noise, parse

GRAPHS = {
    "sequences": """g (seq(float[N]) items, float[N] extra)
                   => (seq(float[N]) longer, float[M] joined, seq(int64) none) {
        longer = SequenceInsert(items, extra)
        joined = ConcatFromSequence<axis = 0>(longer)
        none = SequenceEmpty<dtype = 7>()
    }""",
    "strings": "g (string[N] x, string[1] end) => (string[N] y) { y = StringConcat(x, end) }",
    "optionals": """g (optional(float[2]) x) => (bool has, optional(float[2]) same) {
        has = OptionalHasElement(x)
        same = Identity(x)
    }""",
    "narrow": """g (int4[N] q, float16[N] h) => (float[N] real, uint4[N] packed, double[N] wide) {
        real = DequantizeLinear(q, scale)
        packed = QuantizeLinear<output_dtype = 21>(real, scale)
        wide = Cast<to = 11>(h)
    }""",
    "state": """g (float[2, 2] a, float[2, 2] b) => (float[2, 2] sum, float[2, 2] flipped) {
        sum = Add(a, b)
        flipped = Transpose(b)
    }""",
    "endless": """g (int64 trips, float[1] x) => (float[1] y) {
        y = Loop(trips, , x) <body = step (int64 i, bool go, float[1] a) => (bool on, float[1] b) {
            on = Identity(go)
            b = Cos(a)
        }>
    }""",
    "gather": "g (float[N] x, int64[K] i, string[2, M] unread) => (float[K] y) { y = Gather(x, i) }",
    "invalid": "g (float[2] x) => (float[2] y) { y = Add(x) }",
}


def affine():
    graph = """affine (float[batch, 3] x, float[2] bias) => (float[batch, 2] y, int64[batch, ?] best) {
        product = MatMul(x, weights)
        y = Add(product, bias)
        best = ArgMax<axis = 1>(y)
    }"""
    model = parse(graph, weights=np.float32([[1, 2], [3, -4], [0.5, 6]]), bias=np.float32([10, 20]))
    model.producer_name, model.domain, model.doc_string, model.model_version = "Tōkyō", "org.example", "Affine.", 7
    model.graph.doc_string = "One layer."
    helper.set_model_props(model, {"labels": "cat,dog", "empty": ""})
    return model


def maps():
    model = parse("""g (map(string, float) counts) => (float[1, 3] row, seq(map(int64, float)) table) {
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["b", "a", "c"]>(counts)
        rows = Concat<axis = 0>(row, row)
        table = ai.onnx.ml.ZipMap<classlabels_int64s = [30, 10, 20]>(rows)
    }""")
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    return model


def decoder():
    return parse("""g (float[B, T, 32] q, float[B, T, 16] k, float[B, T, 16] v, float[B, 2, P, 8] past_k,
                       float[B, 2, P, 8] past_v, int32[B] last, int32 total)
                    => (float[B, T, 32] y, float[B, 2, C, 8] present_k, float[B, 2, C, 8] present_v) {
        y, present_k, present_v =
            com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(q, k, v, past_k, past_v, last, total)
    }""")


def write_all(folder):
    models = {name: parse(graph) for name, graph in GRAPHS.items()}
    models["narrow"] = parse(GRAPHS["narrow"], scale=np.float32(0.5))
    for name, model in (models | {"affine": affine(), "maps": maps(), "decoder": decoder()}).items():
        onnx.save(model, folder / f"{name}.onnx")
    external = parse("g (float[1, 64] x) => (float[1, 2] y) { y = MatMul(x, w) }", w=noise(64, 2).round())
    onnx.save(external, folder / "external.onnx", save_as_external_data=True, location="weights", size_threshold=0)
