"""Finding and choosing a GPU, from each interface."""

import json
import os
import pickle
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import redpoll
from gpu_helpers import DEVICE, WIDTH, in_process, l2_error, layers
from onnx_helpers import COMMAND, DIGITS, command, noise

software = pytest.mark.skipif("llvmpipe" not in DEVICE, reason="needs a machine whose only device is lavapipe")


def print_refusal():
    with pytest.raises(redpoll.UnsupportedError) as refusal:
        redpoll.load(DIGITS, device="gpu")
    print(refusal.value, [device.name for device in redpoll.devices()])
    assert redpoll.load(DIGITS).run(np.ones((1, 1, 8, 8), np.float32))["probabilities"].shape == (1, 10)


def test_every_listed_name_chooses_its_device():
    cpu, *gpus = redpoll.devices()
    assert (cpu.name, cpu.kind) == ("cpu", "cpu") and gpus
    x = np.ones((1, 1, 8, 8), np.float32)
    for name in [gpu.name for gpu in gpus] + ["gpu:" + gpus[0].name[5:].upper()]:
        assert any(step.is_on_gpu for step in redpoll.load(DIGITS, device=name).profile(x))
    listed = json.loads(command("devices", "--json"))["devices"]
    assert [device["name"] for device in listed] == [device.name for device in redpoll.devices()]


def test_a_name_that_no_device_has():
    with pytest.raises(redpoll.UnsupportedError, match=r"no GPU whose name holds 'Voodoo'.*found 'gpu:"):
        redpoll.load(DIGITS, device="gpu:Voodoo")


def print_best_device():
    print(redpoll.devices()[1].kind, redpoll.load(layers(), device="gpu").run(noise(1, WIDTH))["y"].shape)


@software
def test_software_is_used_only_by_name():
    assert "software and must be asked for by name" in in_process(print_refusal)
    assert in_process(print_best_device, REDPOLL_FAULTS="discrete") == f"discrete (1, {WIDTH})\n"


def test_without_a_driver():
    assert in_process(print_refusal, VK_ICD_FILENAMES="absent.json") == "no Vulkan driver is installed ['cpu']\n"


def test_without_the_loader(tmp_path):
    for name in "libvulkan.so.1", "libvulkan.so":
        (tmp_path / name).write_text("This is found first, and is no library.")
    assert "the Vulkan loader is missing" in in_process(print_refusal, LD_LIBRARY_PATH=str(tmp_path))


def test_without_the_plugin(tmp_path):
    shutil.copytree(Path(redpoll.__file__).parent, tmp_path / "redpoll", ignore=shutil.ignore_patterns("*vulkan*"))
    printed = in_process(print_refusal, PYTHONPATH=str(tmp_path))
    assert "GPU plugin is missing" in printed and "['cpu']" in printed


def test_a_device_that_cannot_run_the_shaders():
    assert "its shaders can read too few buffers" in in_process(print_refusal, REDPOLL_FAULTS="few_buffers")


def print_libraries():
    redpoll.load(DIGITS).run(np.ones((1, 1, 8, 8), np.float32))
    print(Path("/proc/self/maps").read_text())


def test_the_cpu_loads_nothing_of_vulkan():
    assert "vulkan" not in in_process(print_libraries).lower()


def run_layers():
    redpoll.load(layers(), device=DEVICE).run(noise(9, WIDTH))


def test_the_validation_layer_would_stop_a_missing_barrier():
    order = "VK_LAYER_REDPOLL_faults:VK_LAYER_KHRONOS_validation"
    printed = in_process(run_layers, -signal.SIGTRAP, REDPOLL_FAULTS="no_barriers", VK_INSTANCE_LAYERS=order)
    assert "SYNC-HAZARD" in printed


def test_a_pickle_keeps_the_device():
    model = pickle.loads(pickle.dumps(redpoll.load(layers(), device=DEVICE, precision="f16")))
    x = noise(3, WIDTH)
    assert 2e-5 < l2_error(model.run(x)["y"], redpoll.load(layers()).run(x)["y"]) < 2e-3


def use_after_fork():
    model, x = redpoll.load(layers(), device=DEVICE), noise(2, WIDTH)
    want = model.run(x)["y"]
    if (child := os.fork()) == 0:
        for action in lambda: model.run(x), lambda: redpoll.load(layers(), device=DEVICE):
            with pytest.raises(redpoll.UnsupportedError, match="forked"):
                action()
        model = None
        os._exit(0 if l2_error(redpoll.load(layers()).run(x)["y"], want) < 1e-5 else 1)
    print(os.waitpid(child, 0)[1], np.array_equal(model.run(x)["y"], want))


def test_a_forked_child_is_refused_the_gpu_and_keeps_the_cpu():
    assert in_process(use_after_fork) == "0 True\n"


def test_the_c_api():
    subprocess.run([COMMAND.parent / "redpoll_c_test", DIGITS, DEVICE], check=True)


def test_inspect_and_profile_show_what_runs_where(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(layers("[bent] t = Atan(a) [whole] i = Cast<to = 6>(t) b = Cast<to = 1>(i)"))
    placement = json.loads(command("inspect", path, "--device", DEVICE, "--json"))["placement"]
    assert (placement["regions"], placement["gpu_steps"]) == (2, 2)
    assert {row["reason"] for row in placement["cpu"]} <= {"no shader has its function", "it works on integers"}
    assert "2 steps, in 2 regions" in command("inspect", path, "--device", DEVICE)
    table = command("profile", path, "--device", DEVICE)
    assert "on the GPU" in table and f"on the CPU: {placement['cpu'][0]['reason']}" in table

    steps = redpoll.load(path, device=DEVICE).profile(noise(200, WIDTH))
    products = [step for step in steps if step.op == "MatMul"]
    assert [(step.is_on_gpu, step.kernel) for step in products] == [(True, "gemm")] * 2
    assert all(step.seconds > 0 for step in products)
    assert all(step.fallback for step in steps if not step.is_on_gpu)
