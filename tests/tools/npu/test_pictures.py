# SPDX-License-Identifier: MIT
"""`npu run` on pictures, against Pillow."""

import numpy as np
import pytest
import small_models
from PIL import ExifTags, Image, ImageOps


def noise(width=8, height=6, channels=3):
    pixels = np.random.default_rng(1).integers(0, 256, (height, width, channels), np.uint8)
    return Image.fromarray(pixels)


def seen(npu, model, picture, *options):
    """The real values that reached the model, as height x width x channels, and the report."""
    printed = npu("run", model, picture, *options, "-o", model.parent).stdout
    return np.load(model.parent / "output_0.npy")[0].transpose(1, 2, 0), printed


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", "RGB"), ("a.PNG", "L"), ("a.png", "P"), ("a.png", "1"), ("a.bmp", "RGB")]
    + [("a.bmp", "L"), ("a.bmp", "1"), ("a.jpg", "RGB"), ("a.JPEG", "L"), ("a.jpg", "CMYK")],
)
def test_formats_decode_as_in_pillow(npu, tmp_path, name, mode):
    noise().convert(mode).save(tmp_path / name, subsampling=0)
    values, _ = seen(npu, small_models.echo(tmp_path), tmp_path / name, "--pixels", "0..255")
    # JPEG leaves a decoder some freedom in rounding.
    allowed = 2 if "j" in name.lower() else 0
    np.testing.assert_allclose(values, Image.open(tmp_path / name).convert("RGB"), atol=allowed)


def test_transparent_pixels_lie_on_white(npu, tmp_path):
    picture = noise(channels=4)
    picture.save(tmp_path / "a.png")
    values, _ = seen(npu, small_models.echo(tmp_path), tmp_path / "a.png", "--pixels", "0..255")
    expected = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    np.testing.assert_allclose(values, expected.convert("RGB"), atol=1)


def test_a_model_of_one_channel_gets_grey(npu, tmp_path):
    noise().save(tmp_path / "a.png")
    model = small_models.echo(tmp_path, channels=1)
    values, printed = seen(npu, model, tmp_path / "a.png", "--pixels", "0..255")
    np.testing.assert_allclose(values[..., 0], noise().convert("L"), atol=1)
    assert "8x6 grey" in printed


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_a_picture_upright(npu, tmp_path, name, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = noise(6, 8) if orientation >= 5 else noise(8, 6)
    stored.save(tmp_path / name, exif=exif, subsampling=0)
    values, _ = seen(npu, small_models.echo(tmp_path), tmp_path / name, "--pixels", "0..255")
    np.testing.assert_allclose(values, ImageOps.exif_transpose(Image.open(tmp_path / name)), atol=2)


@pytest.mark.parametrize("size", [(61, 37), (5, 4), (11, 8), (1, 1), (9, 300)])
def test_resizing_is_bilinear_with_antialiasing(npu, tmp_path, size):
    noise(*size).save(tmp_path / "a.png")
    values, _ = seen(npu, small_models.echo(tmp_path), tmp_path / "a.png", "--pixels", "0..255")
    expected = np.asarray(noise(*size).resize((8, 6), Image.Resampling.BILINEAR))
    np.testing.assert_allclose(values, expected, atol=1)


def test_a_letterbox_keeps_the_proportions(npu, tmp_path):
    noise(16, 4).save(tmp_path / "a.png")
    options = ["--pixels", "0..255", "--letterbox"]
    values, printed = seen(npu, small_models.echo(tmp_path), tmp_path / "a.png", *options)
    expected = ImageOps.pad(noise(16, 4), (8, 6), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(values, expected, atol=1)
    assert "8x2 at 0,2 in 8x6 RGB" in printed


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ("--pixels 0..1", lambda pixels: pixels / 255),
        ("--pixels -1..1", lambda pixels: pixels / 127.5 - 1),
        ("--pixels imagenet", lambda x: (x / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
        ("--mean 1,2,3 --std 4 --bgr", lambda pixels: (pixels[..., ::-1] - [1, 2, 3]) / 4),
    ],
)
def test_pixels_are_scaled_as_asked(npu, tmp_path, options, scale):
    noise().save(tmp_path / "a.png")
    values, printed = seen(npu, small_models.echo(tmp_path), tmp_path / "a.png", *options.split())
    np.testing.assert_allclose(values, scale(np.asarray(noise(), float)), atol=1e-5)
    assert "pixels scaled to" in printed


@pytest.mark.parametrize(
    ("scale", "zero_point", "name"), [(1 / 255, -128, "0..1"), (1 / 128, 0, "-1..1")]
)
def test_a_quantised_range_determines_the_scaling(npu, tmp_path, scale, zero_point, name):
    noise().save(tmp_path / "a.png")
    model = small_models.echo(tmp_path, quantization=(scale, zero_point))
    values, printed = seen(npu, model, tmp_path / "a.png")
    expected = (np.asarray(noise(), float) - 128 - zero_point) * scale
    np.testing.assert_allclose(values, expected, atol=1e-5)
    assert f"scaled to {name}," in printed

    values, _ = seen(npu, model, tmp_path / "a.png", "--pixels", "bytes")
    expected = (np.asarray(noise()).view(np.int8).astype(float) - zero_point) * scale
    np.testing.assert_allclose(values, expected, atol=1e-5)


@pytest.mark.parametrize("quantization", [None, (0.0186, -14)])
def test_an_undetermined_scaling_is_asked_for(npu, tmp_path, quantization):
    noise().save(tmp_path / "a.png")
    model = small_models.echo(tmp_path, quantization=quantization)
    assert "--pixels" in npu.error("run", model, tmp_path / "a.png")


def test_unknown_axes_are_asked_for(npu, tmp_path):
    noise().convert("L").save(tmp_path / "a.png")
    model = small_models.doubling(tmp_path, shape=[1, 6, 8])
    call = ["run", model, tmp_path / "a.png", "--pixels", "0..255", "-o", tmp_path]
    assert "--axes NHW\n" in npu.error(*call)
    npu(*call, "--axes", "NHW")
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy")[0] / 2, noise().convert("L"))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp"])
def test_a_truncated_or_foreign_picture_is_refused(npu, tmp_path, name):
    path = tmp_path / name
    call = ["run", small_models.echo(tmp_path), path, "--pixels", "0..1"]
    noise(64, 64).save(path)
    path.write_bytes(path.read_bytes()[:-500])
    assert "truncated" in npu.error(*call)
    noise().save(path, "GIF")
    assert "not a PNG, JPEG or BMP" in npu.error(*call)


@pytest.mark.parametrize(
    ("model", "photo", "options", "answer"),
    [
        ("mobilenet_v2_int8", "grace_hopper.png", [], "military uniform"),
        ("mobilenet_v2_int8", "chelsea.png", [], " cat"),
        ("mobilenet_v2_torch_int8", "coffee.png", ["--pixels", "imagenet"], "espresso"),
    ],
)
def test_corpus_photos_are_recognised(npu, corpus, model, photo, options, answer):
    samples = corpus / "_samples"
    report = npu.json(
        *["run", corpus / model / "model.tflite", samples / photo, *options],
        *["--labels", samples / "imagenet_labels.txt"],
    )
    assert answer in report["classes"][0]["label"]
