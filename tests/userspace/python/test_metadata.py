# SPDX-License-Identifier: MIT
"""Types, models, tensors and devices."""

import gc
import pickle

import ml_dtypes
import npu
import numpy as np
import pytest
import small_models
import tvm_ffi
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_array_equal

NUMPY_TYPES = [f"{kind}{bits}" for kind in ["int", "uint"] for bits in [8, 16, 32, 64]]
NUMPY_TYPES += ["bool", "float16", "float32", "float64"]


@pytest.mark.parametrize("name", [*NUMPY_TYPES, "float32x4", "bfloat16", "int4", "float8_e4m3fn"])
def test_a_type_from_a_string_is_tvms(name):
    ours, theirs = npu.DataType(name), tvm_ffi.dtype(name)
    assert (ours.code, ours.bits, ours.lanes) == (theirs.type_code, theirs.bits, theirs.lanes)
    assert str(ours) == name
    assert {ours} == {npu.DataType(ours), pickle.loads(pickle.dumps(ours))}
    assert ours != npu.DataType("int3")


@pytest.mark.parametrize("name", NUMPY_TYPES)
def test_a_type_goes_to_numpy_and_back(name):
    ours, theirs = npu.DataType(name), np.dtype(name)
    assert ours == npu.DataType(theirs) == npu.DataType(theirs.type)
    assert np.zeros(3, ours).dtype == theirs
    assert ours.size(3) == 3 * theirs.itemsize


def test_types_that_other_packages_add_to_numpy_are_known():
    assert npu.DataType(ml_dtypes.bfloat16) == npu.DataType("bfloat16")
    assert npu.DataType(np.dtype(ml_dtypes.float8_e5m2)) == npu.DataType("float8_e5m2")
    assert npu.DataType("int4").size(5) == 3


@pytest.mark.parametrize("wrong", ["fp16", "int8\0", np.dtype("U3"), np.dtype(object), None, 8])
def test_what_is_no_type_is_refused(wrong):
    with pytest.raises((ValueError, TypeError)):
        npu.DataType(wrong)


def test_infos_agree_with_litert(root):
    path = root / "examples/digits/digits.tflite"
    session, theirs = npu.load(path), Interpreter(str(path))
    for ours, details in [
        (session.input_info(), theirs.get_input_details()),
        (session.output_info(), theirs.get_output_details()),
    ]:
        assert ours == {
            detail["name"]: {
                "shape": tuple(detail["shape"]),
                "dtype": detail["dtype"],
                "scale": detail["quantization"][0],
                "zero_point": detail["quantization"][1],
            }
            for detail in details
        }


def test_a_tensor_is_described_as_declared_and_outlives_its_model(tmp_path):
    model = npu.Model(small_models.echo(tmp_path, 17, 3, 5, quantization=(0.25, 0)))
    (tensor,), (result,) = model.inputs, model.outputs
    del model
    gc.collect()
    assert (tensor.name, tensor.axes, str(tensor.dtype)) == ("picture", "NCHW", "int8")
    assert (tensor.shape, tensor.strides, tensor.elements) == ((1, 17, 3, 5), (255, 15, 5, 1), 255)
    assert (tensor.scale, tensor.zero_point, tensor.fix_point) == (0.25, 0, 2)
    assert (result.scale, result.zero_point, result.quantized_axis) == (None, None, None)
    sizes = {"batch": 1, "height": 3, "width": 5, "channels": 17, "elements_per_item": 255}
    assert tensor.dimensions() == sizes


def test_unknown_axes_must_be_named(doubling):
    tensor = doubling.model.inputs[0]
    with pytest.raises(npu.InvalidArgumentError, match="axes"):
        tensor.dimensions()
    assert tensor.dimensions("NWC")["channels"] == 4


@pytest.mark.parametrize(
    "options, size",
    [
        ({}, 255),
        ({"dtype": np.float32}, 1020),
        ({"layout": "NHWC"}, 255),
        ({"layout": "NC16HW16"}, 480),
        ({"layout": "blocked", "block": 64}, 960),
        ({"layout": "device", "block": 8}, 360),
        ({"layout": "NHWC", "row_pitch": 96}, 288),
        ({"layout": "NHWC", "row_alignment": 32}, 288),
        ({"strides": [408, 24, 8, 1]}, 408),
    ],
)
def test_a_formats_size_binds_and_one_byte_less_does_not(echo, options, size):
    tensor, held = echo.model.inputs[0], npu.Format(**options)
    assert tensor.size(held) == tensor.geometry(held)["size"] == size
    values = np.random.default_rng(1).integers(-128, 128, tensor.shape, np.int8)
    memory = tensor.convert(values, to=held).base.tobytes()
    assert_array_equal(echo.run(npu.Binding(memory, held))[0], (values + 128.0) / 2)
    with pytest.raises(npu.InvalidArgumentError, match=f"picture.*{size} bytes.*{size - 1}"):
        echo.run(npu.Binding(memory[:-1], held))


def test_conversion_equals_numpys(echo):
    tensor = echo.model.inputs[0]
    reals = np.random.default_rng(2).uniform(-10, 140, tensor.shape).astype(np.float32)
    stored = np.clip(np.rint(reals * 2) - 128, -128, 127).astype(np.int8)
    assert_array_equal(tensor.convert(reals), stored, strict=True)
    padded = np.pad(stored, [(0, 0), (0, 15), (0, 0), (0, 0)])
    blocked = padded.reshape(1, 2, 16, 3, 5).transpose(0, 1, 3, 4, 2)
    assert_array_equal(tensor.convert(reals, to=npu.Format(layout="NC16HW16")), blocked)
    with pytest.raises(npu.InvalidArgumentError, match="array is float32"):
        tensor.convert(reals, npu.Format("int8"))


def test_the_graph_and_its_cost_are_listed(echo):
    model = echo.model
    (convolution,) = (each for each in model.operators if each["type"] == "Convolution")
    weights = model.tensors[convolution["inputs"][1]]
    assert weights.constant and weights.elements == 17 * 17
    assert model.macs == convolution["macs"] == 17 * 17 * 15
    assert model.footprint()["packed_weight_bytes"] >= model.weight_bytes >= 17 * 17 * 4


def test_outputs_are_found_chosen_and_ordered(tmp_path):
    path = small_models.difference_and_sum(tmp_path)
    model = npu.Model(path)
    assert (model.find_input("b"), model.find_output("sum"), model.search_output("ff")) == (1, 1, 0)
    with pytest.raises(npu.NotFoundError, match='"difference", "sum"'):
        model.find_output("su")
    assert list(npu.load(path, outputs=["sum", "difference"]).output_info()) == [
        "sum",
        "difference",
    ]
    assert list(npu.load(path, outputs="sum").output_info()) == ["sum"]


def test_symbolic_dimensions_take_values(tmp_path):
    path = small_models.doubling(tmp_path, shape=["N", "length"])
    tensor = npu.load(path, batch=4, dimensions={"length": 7}).model.inputs[0]
    assert (tensor.shape, tensor.dimension_names) == ((4, 7), ("N", "length"))
    with pytest.raises(npu.Error, match="length"):
        npu.load(path)
    model = npu.Model(path, allow_unrunnable=True)
    assert "length" in model.refusal and model.inputs[0].shape[1] == -1


def test_a_saved_model_loads_from_its_path_or_its_bytes(echo, tmp_path):
    path = tmp_path / "modèle.npu"
    echo.model.save(path)
    for source in [path, str(path), path.read_bytes(), bytearray(path.read_bytes())]:
        assert npu.load(source).input_info() == echo.input_info()


def test_failures_are_exceptions_with_the_librarys_message(tmp_path):
    with pytest.raises(npu.NotFoundError, match="absent.tflite") as raised:
        npu.load(tmp_path / "absent.tflite")
    assert pickle.loads(pickle.dumps(raised.value)).status == "not found"
    with pytest.raises(npu.ModelError):
        npu.load(b"\xff" * 100)
    path = small_models.doubling(tmp_path)
    with pytest.raises(npu.NotFoundError, match="absent"):
        npu.load(path, tmp_path / "absent")
    for options in [{"priority": "urgent"}, {"timeout": 0}, {"timeout": 1e6}, {"batch": -1}]:
        with pytest.raises(npu.InvalidArgumentError):
            npu.load(path, **options)


def test_a_device_describes_itself_and_counts_what_it_holds(tmp_path):
    assert npu.devices()[-1] == "embedded"
    device = npu.Device()
    assert device.info()["transport"] == "embedded" and device.info()["memory_in_place"]
    assert device.peak_rate()["int8"] > 0
    held = npu.load(small_models.doubling(tmp_path), device, threads=1), npu.Buffer(device, 100)
    assert held[0].threads == 1
    assert [device.usage()[key] for key in ["sessions", "buffer_bytes"]] == [1, 100]
    del held
    assert not any(device.usage().values())
