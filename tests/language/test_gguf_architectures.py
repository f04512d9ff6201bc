"""Each architecture, option and weight type against llama.cpp, on small files with random weights."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import redpoll
from gguf_helpers import ARCHITECTURES, TYPES, Stored, random_model, random_tokens, relative_error, save
from llama_helpers import llama_logits

TOKENS = random_tokens(70)  # More than a page of the cache, and than every window here.

# llama.cpp rounds queries to float16 when its cache is so, and looks GELU up in a table of float16.
EXACT, HALF = 1e-4, 4e-3


def all_logits(path):
    return redpoll.load(path).run(np.array([TOKENS]))["logits"][0]


def check(path, context=512):
    """Both forms of the model: every token at once, and a prompt followed by single tokens."""
    if context == 512:
        is_gemma = redpoll._native.gguf_fields(str(path))["general.architecture"].startswith(b"gemma")
        want = llama_logits(path, TOKENS, float32_cache=True)
        assert relative_error(all_logits(path), want) < (HALF if is_gemma else EXACT)
    sequence = redpoll.LanguageModel(path, context=context).start()
    got = [sequence.append(TOKENS[:60]), *(sequence.append([token]) for token in TOKENS[60:])]
    want = llama_logits(path, TOKENS, context)
    assert relative_error(got, want[59:]) < HALF
    return want[59:]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("options", [{}, {"tied": True, "shared_heads": 4}, {"shared_heads": 1, "layers": 1}], ids=str)
def test_an_architecture(architecture, options, tmp_path):
    check(save(random_model(architecture, **options), tmp_path / "a.gguf"))


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        *((name, {"head_size": 24}) for name in ["llama", "qwen3", "qwen3moe", "gemma2", "gemma3"]),
        ("llama", {"experts": 4}),
        ("llama", {"biases": ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]}),
        ("qwen2", {"biases": ["attn_q", "attn_k", "attn_v", "output"]}),
        ("phi3", {"biases": ["attn_qkv"]}),
        ("gemma3", {"tied": False}),
        ("qwen3moe", {"experts": 16, "experts_used": 8}),
        ("qwen3moe", {"experts": 3, "experts_used": 1}),
        ("qwen3moe", {"keys": {"expert_feed_forward_length": None, "feed_forward_length": 192}}),
    ],
    ids=str,
)
def test_a_variant(architecture, options, tmp_path):
    check(save(random_model(architecture, **options), tmp_path / "a.gguf"))


@dataclass
class Feature:
    """`keys` and `factors` are what is under test. The model has `base` with or without them."""

    architecture: str
    keys: dict
    base: dict = field(default_factory=dict)
    factors: tuple = ()
    layers: int = 2

    def write(self, path, is_on=True):
        model = random_model(self.architecture, layers=self.layers, keys=self.base | (self.keys if is_on else {}))
        pairs = model.keys.get(f"{self.architecture}.rope.dimension_count", 16) // 2
        for seed, name in enumerate(self.factors if is_on else ()):
            model.tensors[f"{name}.weight"] = np.random.default_rng(seed).uniform(1, 4, pairs).astype(np.float32)
        return save(model, path)


LINEAR = {"rope.scaling.type": "linear", "rope.scaling.factor": 4.0}
YARN = {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0}
ORIGINAL = {"rope.scaling.original_context_length": 256}
WINDOW = {"attention.sliding_window": 5}
LONGROPE = ("rope_factors_long", "rope_factors_short")
FEATURES = {
    "base": Feature("llama", {"rope.freq_base": 500000.0}),
    "epsilon": Feature("llama", {"attention.layer_norm_rms_epsilon": 0.01}),
    "linear": Feature("llama", LINEAR),
    "factor alone": Feature("llama", {"rope.scaling.factor": 4.0}),
    "old key for linear": Feature("llama", {"rope.scale_linear": 4.0}),
    "scaling of none": Feature("llama", {"rope.scaling.type": "none"}, LINEAR),
    "yarn": Feature("qwen2", YARN, LINEAR),
    "yarn, original context": Feature("qwen3", {"rope.scaling.original_context_length": 32}, YARN),
    "yarn, fast pairs": Feature("qwen3", {"rope.scaling.original_context_length": 32768}, YARN),
    "yarn, attention factor": Feature("llama", {"rope.scaling.attn_factor": 1.3}, YARN),
    "yarn below 1": Feature("llama", {"rope.scaling.factor": 0.5}, YARN),
    "llama 3": Feature("llama", {}, factors=("rope_freqs",)),
    "llama 3 and yarn": Feature("llama", {}, YARN, factors=("rope_freqs",)),
    "longrope": Feature("phi3", ORIGINAL, factors=LONGROPE),
    "longrope in llama": Feature("llama", ORIGINAL | {"rope.scaling.type": "longrope"}, factors=LONGROPE),
    "attention factor": Feature("phi3", {"rope.scaling.attn_factor": 1.2}),
    "partial rotary": Feature("phi3", {"rope.dimension_count": 12}),
    "partial longrope": Feature("phi3", ORIGINAL, {"rope.dimension_count": 12}, factors=LONGROPE),
    "gemma2 window": Feature("gemma2", WINDOW, layers=3),
    "gemma2 linear": Feature("gemma2", LINEAR, WINDOW),
    "attention cap": Feature("gemma2", {"attn_logit_softcapping": 1.5}),
    "gemma2 logit cap": Feature("gemma2", {"final_logit_softcapping": 2.0}),
    "gemma3 logit cap": Feature("gemma3", {"final_logit_softcapping": 2.0}),
    "gemma3 window": Feature("gemma3", WINDOW, layers=7),
    "window of one more": Feature("gemma3", {"attention.sliding_window": 6}, WINDOW),
    "window period": Feature("gemma3", {"attention.sliding_window_pattern": 2}, WINDOW),
    "window period of 0": Feature("gemma2", {"attention.sliding_window_pattern": 0}, WINDOW),
    "window flags": Feature("gemma3", {"attention.sliding_window_pattern": [False, True, True]}, WINDOW, layers=3),
    "global layers' base": Feature("gemma3", {"rope.freq_base": 1e6}, WINDOW, layers=6),
    "global layers' linear": Feature("gemma3", LINEAR, WINDOW, layers=6),
    "global layers' yarn": Feature("gemma3", YARN, WINDOW, layers=6),
    "local layers' base": Feature("gemma3", {"rope.freq_base_swa": 50.0}, WINDOW),
}


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature(name, tmp_path):
    want = check(FEATURES[name].write(tmp_path / "on.gguf"))
    without = all_logits(FEATURES[name].write(tmp_path / "off.gguf", is_on=False))[59:]
    assert relative_error(without, want) > 5 * HALF, "the test would pass without the feature"


def test_longrope_goes_by_the_context(tmp_path):
    path = FEATURES["longrope"].write(tmp_path / "a.gguf")
    assert relative_error(check(path, context=256), check(path, context=512)) > 5 * HALF


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3", "phi3"])
def test_only_gemma_heeds_a_window(architecture, tmp_path):
    check(Feature(architecture, WINDOW).write(tmp_path / "a.gguf"))


@pytest.mark.parametrize(("architecture", "layers"), [("gemma2", 46), ("gemma3", 62)])
def test_the_deepest_gemmas_scale_scores_by_the_width(architecture, layers, tmp_path):
    """Later layers are made to add nothing. So one layer more changes only the scale, and no rounding piles up."""

    def write(count):
        model = random_model(architecture, layers=layers + 1, head_size=32, keys={"block_count": count})
        for name in list(model.tensors):
            layer = int(name.split(".")[1]) if name.startswith("blk.") else 0
            if layer >= count:
                del model.tensors[name]
            elif layer >= 2 and ".post_" in name:
                model.tensors[name] *= 0
        return save(model, tmp_path / f"{count}.gguf")

    assert relative_error(check(write(layers)), check(write(layers + 1))) > 5 * HALF


@pytest.mark.parametrize("architecture", ["llama", "qwen3moe"])
@pytest.mark.parametrize("kind", TYPES)
def test_a_weight_type(kind, architecture, tmp_path):
    """The engines round activations in different ways, so each is measured against the same weights in float32."""
    model = random_model(architecture, kind=kind)
    path = save(model, tmp_path / "a.gguf")
    model.tensors = {name: x.floats() if isinstance(x, Stored) else x for name, x in model.tensors.items()}
    exact = llama_logits(save(model, tmp_path / "floats.gguf"), TOKENS, float32_cache=True)

    def median_error(logits):  # Rounding can send a few tokens to another expert.
        return np.median([relative_error(got, want) for got, want in zip(logits, exact, strict=True)])

    sequence = redpoll.LanguageModel(path).start()
    allowed = 1.3 * median_error(llama_logits(path, TOKENS))
    assert median_error(all_logits(path)) < allowed < 0.1
    assert median_error([sequence.append([token]) for token in TOKENS]) < allowed
