"""The models of bench/gpu.py."""

import redpoll
import untrained
from gpu_helpers import DEVICE, l2_error
from onnx_helpers import assert_close, noise, onnx_runtime


def test_the_made_up_models_are_right_on_the_cpu():
    for make in untrained.MODELS.values():
        source = make()
        model = redpoll.load(source)
        feeds = {"x": noise(*model.inputs[0].shape)}
        for name, want in onnx_runtime(source)(feeds).items():
            assert 0.01 < abs(want).max() < 1000
            assert_close(model.run(feeds)[name], want, tolerance=1e-4)


def test_an_encoder_is_one_region():
    source, x = untrained.minilm(), noise(1, 128, 384)
    model = redpoll.load(source, device=DEVICE)
    assert l2_error(*model.run(x).values(), *redpoll.load(source).run(x).values()) < 1e-5
    steps = model.profile(x)
    assert all(step.is_on_gpu for step in steps)
    assert {step.op for step in steps} == {"Region", "Norm", "MatMul", "Attention"}
    assert [step.op for step in steps].count("Region") == 1
