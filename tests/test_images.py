"""Image files as users have them."""

import io
import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageFile, ImageOps

import pixmetrics as pm
from pixmetrics.images import pillow
from pixmetrics.synthetic import dead_leaves

RGB = dead_leaves((48, 64), 60)
PICTURE = Image.fromarray(RGB)
ALPHA = np.tile(np.linspace(0, 255, 64).astype(np.uint8), (48, 1))
DEEP = np.random.default_rng(0).integers(0, 65536, (48, 64, 4), np.uint16)


@pm.metric(pm.Column("pixels", vector=True))
def scored_pixels(planes):
    return planes.pixels


def pixels(image, **options):
    return pm.measure(image, scored_pixels, size="native", options={"image": options})["pixels"][0]


def error(image, **options):
    row = pm.score(image, "luminance", options={"image": options}).to_pylist()[0]
    assert row["luminance"] is None
    return row["error"]


def saved(image, kind, **keywords):
    file = io.BytesIO()
    image.save(file, kind, **keywords)
    return file.getvalue()


def tiff(array, **keywords):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **keywords)
    return file.getvalue()


def composite(colours, alpha, background=128):
    opacity = alpha[..., None] / 255
    return np.rint(np.atleast_3d(colours) * opacity + background * (1 - opacity))


def same(found, expected):
    np.testing.assert_array_equal(found, np.broadcast_to(np.atleast_3d(expected), found.shape))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize(
    "keywords", [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2}, {"progressive": True}]
)
def test_jpeg_pixels_are_pillows(mode, keywords):
    data = saved(PICTURE.crop((0, 0, 61, 43)).convert(mode), "JPEG", **keywords)
    same(pixels(data), Image.open(io.BytesIO(data)).convert("RGB"))


def test_real_jpeg_pixels_are_pillows(data):
    for path in (data / "imagenet").iterdir():
        with Image.open(path) as image:
            same(pixels(path), ImageOps.exif_transpose(image).convert("RGB"))


def test_format_comes_from_content(tmp_path):
    PICTURE.save(tmp_path / "a.JPEG", "PNG")
    same(pixels(tmp_path / "a.JPEG"), RGB)


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "1"])
@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "WEBP", "GIF"])
def test_modes_and_formats_score_like_rgb_png(mode, kind):
    image = PICTURE.convert("P" if (mode, kind) == ("RGB", "GIF") else mode)
    files = [saved(image, kind, lossless=True), saved(image.convert("RGB"), "PNG")]
    first, second = pm.score(files).drop_columns("id").to_pylist()
    assert first == second
    assert first["error"] is None


@pytest.mark.parametrize("kind", ["GIF", "TIFF", "WEBP", "PNG"])
def test_first_frame(kind):
    first = PICTURE.convert("P").convert("RGB")
    same(pixels(saved(first, kind, save_all=True, append_images=[ImageOps.invert(first)], lossless=True)), first)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("kind", ["png", "tiff", "planar big-endian tiff"])
def test_sixteen_bits_are_scaled(kind, channels):
    deep = np.ascontiguousarray(DEEP[..., :channels]).squeeze()
    tags = {"photometric": "rgb" if channels > 2 else "minisblack", "extrasamples": [2] * (1 - channels % 2)}
    if kind == "png":
        data = bytes(imagecodecs.png_encode(deep))
    elif kind == "tiff" or channels == 1:
        data = tiff(deep, compression="lzw", **tags)
    else:
        data = tiff(np.moveaxis(deep, -1, 0), planarconfig="separate", byteorder=">", **tags)
    levels = np.rint(DEEP[..., :channels] / 257)
    same(pixels(data), levels if channels % 2 else composite(levels[..., :-1], levels[..., -1]))


def test_other_deep_files():
    grey = DEEP[..., 0]
    same(pixels(b"P5 64 48 65535\n" + grey.astype(">u2").tobytes()), np.rint(grey / 257))
    same(pixels(Image.fromarray(grey)), np.rint(grey / 257))
    same(pixels(tiff(grey, photometric="miniswhite")), np.rint((65535 - grey) / 257))
    same(pixels(tiff(grey >> 4), value_range=(0, 4095)), np.rint((grey >> 4) / 4095 * 255))
    for depth in (12, 16):
        colour = np.maximum(DEEP[..., :3], 65535 * (RGB > 200).astype(np.uint16)) >> (16 - depth)
        data = bytes(imagecodecs.jpeg2k_encode(colour, level=0, bitspersample=depth))
        np.testing.assert_allclose(pixels(data), colour / (2**depth - 1) * 255, atol=0.51)
    premultiplied = np.dstack([RGB * (ALPHA[..., None] / 255), ALPHA]) * 257
    found = pixels(tiff(np.rint(premultiplied).astype(np.uint16), photometric="rgb", extrasamples=[1]))
    np.testing.assert_allclose(found, composite(RGB, ALPHA), atol=1)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_alpha_is_composited(kind):
    data = saved(Image.fromarray(np.dstack([RGB, ALPHA])), kind, lossless=True)
    same(pixels(data), composite(RGB, ALPHA))
    same(pixels(data, background=255), composite(RGB, ALPHA, 255))


@pytest.mark.parametrize(("mode", "kind"), [("P", "PNG"), ("P", "GIF"), ("L", "PNG"), ("RGB", "PNG")])
def test_a_transparent_colour(mode, kind):
    image = PICTURE.convert(mode)
    clear = (np.atleast_3d(image) == np.atleast_3d(image)[0, 0]).all(axis=2)
    data = saved(image, kind, transparency=image.getpixel((0, 0)))
    same(pixels(data), composite(np.asarray(image.convert("RGB")), 255 * ~clear))
    same(pixels(Image.open(io.BytesIO(data)).copy()), pixels(data))


def test_colours_under_clear_pixels_change_nothing():
    alpha = 255 * (ALPHA > 99).astype(np.uint8)
    images = [np.dstack([np.where(alpha[..., None], RGB, np.uint8(hidden)), alpha]) for hidden in (0, 255)]
    first, second = pm.score([saved(Image.fromarray(image), "PNG") for image in images]).drop_columns("id").to_pylist()
    assert first == second


def test_icc_profiles():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    data = saved(PICTURE, "PNG", icc_profile=swapped)
    same(pixels(data), RGB)
    np.testing.assert_allclose(pixels(data, icc="srgb"), RGB[..., ::-1], atol=1)
    clear = saved(Image.fromarray(np.dstack([RGB, ALPHA])), "PNG", icc_profile=swapped)
    np.testing.assert_allclose(pixels(clear, icc="srgb"), composite(RGB[..., ::-1], ALPHA), atol=1)
    for icc in ("stored", "srgb"):
        same(pixels(saved(PICTURE, "PNG", icc_profile=b"not a profile"), icc=icc), RGB)
        metadata = pm.score(data, "luminance", options={"image": {"icc": icc}}).schema.metadata
        assert f'"icc": "{icc}"' in metadata[b"pixmetrics"].decode()


def test_avif_and_heic(monkeypatch):
    heic = io.BytesIO()
    pytest.importorskip("pillow_heif").from_pillow(PICTURE).save(heic, quality=-1, chroma=444)
    for data in (saved(PICTURE, "AVIF", quality=100, subsampling="4:4:4"), heic.getvalue()):
        np.testing.assert_allclose(pixels(data), RGB, atol=4)
    pillow._register_heif.cache_clear()
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "pip install pillow-heif" in error(heic.getvalue())


def test_float_and_many_band_tiffs():
    data = tiff((RGB / 255).astype(np.float32), photometric="rgb")
    assert "image.value_range" in error(data)
    same(pixels(data, value_range=(0, 1)), RGB)
    assert "outside value_range" in error(data, value_range=(0, 0.5))
    bands = np.dstack([RGB, RGB])
    assert "6 bands" in error(tiff(bands, photometric="minisblack", planarconfig="contig"))
    same(pixels(tiff(bands, photometric="rgb", planarconfig="contig", extrasamples=[0] * 3)), RGB)
    assert "preview" in error(tiff(RGB, subfiletype=1))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(saved(PICTURE, "PNG", exif=exif))))
    files = [saved(PICTURE, kind, exif=exif, lossless=True) for kind in ("PNG", "WEBP", "TIFF")]
    files.append(tiff(RGB.astype(np.uint16) * 257, extratags=[(0x0112, "H", 1, orientation)]))
    for data in files:
        same(pixels(data), upright)
    jpeg = saved(PICTURE, "JPEG", exif=exif)
    same(pixels(jpeg), ImageOps.exif_transpose(Image.open(io.BytesIO(jpeg))))
    same(pixels(Image.open(io.BytesIO(jpeg))), pixels(jpeg))
    row = pm.score(jpeg, "luminance").to_pylist()[0]
    assert (row["width"], row["height"]) == upright.size


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("exif", [b"Exif\0\0rubbish", b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01"])
def test_broken_exif(exif):
    same(pixels(saved(PICTURE, "JPEG", exif=exif)), pixels(saved(PICTURE, "JPEG")))
    same(pixels(saved(PICTURE, "PNG", exif=exif)), RGB)


def test_damaged_png_metadata_fails_nothing():
    data = bytearray(saved(PICTURE, "PNG", icc_profile=b"a profile"))
    data[data.index(b"iCCP") + 6] ^= 1
    same(pixels(bytes(data)), RGB)
    same(pixels(saved(PICTURE, "PNG", icc_profile=bytes(2 << 20))), RGB)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("lenient", [False, True])
def test_damaged_files_fail_alone(monkeypatch, lenient):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)
    whole = [saved(PICTURE, kind) for kind in ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF")]
    whole += [saved(PICTURE.convert("CMYK"), "JPEG"), tiff(DEEP[..., 0]), bytes(imagecodecs.png_encode(DEEP))]
    cut = [data[: len(data) * 3 // 4] for data in whole]
    damaged = [
        *cut,
        cut[0] + b"\xff\xd9",
        cut[0] + bytes(2000),
        whole[1][:-200] + bytes(200),
        Image.open(io.BytesIO(cut[0] + b"\xff\xd9")),
        b"<html>404</html>",
        bytes(99),
    ]
    rows = pm.score([whole[0], b"", *damaged, whole[0]]).drop_columns("id").to_pylist()
    assert rows[0] == rows[-1] == pm.score(whole[0]).drop_columns("id").to_pylist()[0]
    assert rows[1]["error"] == "the file is empty"
    for row in rows[2:-1]:
        assert "damaged" in row["error"]
        assert row["luminance"] is row["complexity_levels"] is None
    assert ImageFile.LOAD_TRUNCATED_IMAGES is lenient
    assert Image.MAX_IMAGE_PIXELS


def test_pixel_limit_is_applied_to_the_header():
    data = bytearray(saved(PICTURE, "PNG"))
    data[16:24] = struct.pack(">II", 20_000, 10_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    assert error(bytes(data)) == "20000×10000 is over the limit of 180,000,000 pixels: raise image.max_pixels"
    assert "truncated" in error(bytes(data), max_pixels=200_000_000)
    for small in (saved(PICTURE, "JPEG"), tiff(DEEP[..., 0]), PICTURE):
        assert "image.max_pixels" in error(small, max_pixels=3000)


def test_nulls_have_reasons():
    table = pm.score(RGB[:1, :1], "all", size="native")
    nulls = {name for name in table.column_names if table[name].null_count} - {"error"}
    assert nulls == {"luminance_sd", "regularity", "spectral_slope"}
    assert all(table.field(name).metadata[b"null_if"] for name in nulls)
