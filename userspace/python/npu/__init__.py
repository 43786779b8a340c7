# SPDX-License-Identifier: MIT
"""Runs .tflite, .onnx and .npu models on a software NPU.

import npu
(scores,) = npu.load("model.tflite").run(image)
"""

from npu._errors import Error, InvalidArgumentError, JobTimeoutError, ModelError, NotFoundError
from npu._image import Image, ImageMapping
from npu._native import Binding, Buffer, DataType, Device, Format, Job, Model, Tensor, devices
from npu._native import version as __version__
from npu._session import Pipeline, Session, load

__all__ = [
    "Binding",
    "Buffer",
    "DataType",
    "Device",
    "Error",
    "Format",
    "Image",
    "ImageMapping",
    "InvalidArgumentError",
    "Job",
    "JobTimeoutError",
    "Model",
    "ModelError",
    "NotFoundError",
    "Pipeline",
    "Session",
    "Tensor",
    "__version__",
    "devices",
    "load",
]
