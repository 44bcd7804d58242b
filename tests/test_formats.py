"""Each format's traps: damage that must be refused, oddities that must not be, and pixels that are not the image."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import simplejpeg
import tifffile
from PIL import Image

import pixmetrics as pm
from pixmetrics.images import jpeg
from pixmetrics.images.decode import decode, starts_as_image
from pixmetrics.images.options import ImageOptions
from pixmetrics.synthetic import dead_leaves
from tests.test_images import ALPHA, DEEP, PICTURE, RGB, composite, error, pixels, same, saved, tiff

JPEG = saved(PICTURE, "JPEG", quality=90)
SCAN = JPEG.index(b"\xff\xda")
ODDITIES = {
    "none": lambda data: data,
    "stray bytes": lambda data: data[:SCAN] + b"abc" + data[SCAN:],
    "unused scan fields": lambda data: data[: SCAN + 12] + b"\0" + data[SCAN + 13 :],
    "JFIF version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2"),
    "profile": lambda data: data[:2] + b"\xff\xe2\0\x12ICC_PROFILE\0\7\1ab" + data[2:],
    "padding": lambda data: data[:-2] + bytes(40) + jpeg.END,
    "a second image": lambda data: data + JPEG,
}


def turned():
    exif = Image.Exif()
    exif[0x0112], exif[0x0131] = 6, "a program"
    return exif.tobytes()


def chunk(kind, body, check=None):
    return len(body).to_bytes(4) + kind + body + (check or zlib.crc32(kind + body).to_bytes(4))


@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_harmless_oddity_fails_no_jpeg_and_hides_no_damage(oddity):
    odd = ODDITIES[oddity]
    same(pixels(odd(JPEG)), Image.open(io.BytesIO(JPEG)))
    reported = set()
    for place in range(SCAN + 20, len(JPEG) - 80, 37):
        for damaged in (JPEG[:place] + bytes(60) + JPEG[place + 60 :], JPEG[:place] + JPEG[place + 9 :]):
            try:
                simplejpeg.decode_jpeg(damaged, strict=True)
            except ValueError as warning:
                if oddity != "padding" or "extraneous" in str(warning):  # a decoder that is short of data reads it
                    reported.add("extraneous" in str(warning))
                    with pytest.raises(pm.PixmetricsError, match="damaged"):
                        decode(odd(damaged), ImageOptions())
    assert True in reported
    assert "damaged" in error(odd(JPEG[:900] + jpeg.END))
    assert "damaged" in error(odd(JPEG[:900] + bytes(9000) + jpeg.END))


def test_rare_kinds_of_jpeg():
    grey = bytearray(saved(Image.new("RGB", (48, 48), "grey"), "JPEG"))
    frame = grey.index(b"\xff\xc0")
    grey[frame + 11] = 0x41  # sampling factors for which libjpeg-turbo's simple interface has no name
    grey[frame + 5 : frame + 9] = struct.pack(">HH", 24, 96)
    same(pixels(bytes(grey)), 128)
    data = bytes(imagecodecs.jpeg8_encode(RGB, lossless=True))
    same(decode(data, ImageOptions(jpeg="scaled"), 8).pixels, RGB)
    assert "damaged" in error(data[:2000] + jpeg.END)
    assert "12-bit" in error(bytes(imagecodecs.jpeg8_encode(DEEP[..., 0] >> 4, bitspersample=12)))


def test_a_png_keeps_its_orientation_whatever_else_is_broken():
    plain, exif = saved(PICTURE, "PNG"), chunk(b"eXIf", turned()[6:])
    broken = chunk(b"zTXt", b"key\0\0" + zlib.compress(bytes(3 << 20))) + chunk(b"tEXt", b"a\0b", b"????")
    for data in (plain[:33] + broken + exif + plain[33:], plain[:-12] + broken + exif + plain[-12:]):
        same(pixels(data), np.rot90(RGB, -1))
    assert "transparency is damaged" in error(plain[:33] + chunk(b"tRNS", bytes(6), b"????") + plain[33:])


def test_a_png_that_understates_its_window():
    image = np.tile(DEEP[:3, :, :3], (9, 1, 1))
    stream = b"\x08\x1d" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in image))[2:]
    start = bytes(imagecodecs.png_encode(image))[:33] + chunk(b"IDAT", stream[:1])
    same(pixels(start + chunk(b"IDAT", stream[1:]) + chunk(b"IEND", b"")), np.rint(image / 257))
    assert "damaged" in error(start + chunk(b"IDAT", stream[1:], b"????") + chunk(b"IEND", b""))


def bmp(values, masks, height):
    rows = b"".join(row.tobytes().ljust(-(-row.nbytes // 4) * 4, b"\0") for row in values[:: -np.sign(height)])
    size = 40 if len(masks) == 3 else 108
    header = struct.pack("<IiiHHI20x", size, values.shape[1], height, 1, 8 * values.itemsize, 3)
    header = (header + struct.pack(f"<{len(masks)}I", *masks)).ljust(size, b"\0")
    return b"BM" + struct.pack("<I4xI", 14 + len(header) + len(rows), 14 + len(header)) + header + rows


@pytest.mark.parametrize("height", [48, -48])
def test_bmp_channels_in_any_bits(height):
    red, green, blue = np.moveaxis(RGB[:, :63].astype("<u4"), -1, 0)
    data = bmp(red << 24 | green << 4 | blue << 16, (0xFF000000, 0xFF0, 0xFF0000), height)
    same(pixels(data), RGB[:, :63])
    assert "damaged" in error(data[:-9])
    nibbles = (red >> 4 << 8 | green >> 4 << 4 | blue >> 4 | 0x5000).astype("<u2")
    expected = composite((RGB[:, :63] >> 4) * 17, np.full((48, 63), 85))
    same(pixels(bmp(nibbles, (0xF00, 0xF0, 0xF, 0xF000), height)), expected)
    same(pixels(bmp(red << 16 | green << 8 | blue, (0xFF0000, 0xFF00, 0xFF, 0xFF000000), height)), RGB[:, :63])


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_a_wholly_transparent_image_is_an_error(kind):
    assert "wholly transparent" in error(saved(Image.fromarray(np.dstack([RGB, 0 * ALPHA])), kind, lossless=True))


def test_avif_and_heic_with_broken_exif_are_still_turned():
    heic = io.BytesIO()
    pytest.importorskip("pillow_heif").from_pillow(PICTURE).save(heic, exif=turned())
    for data in (saved(PICTURE, "AVIF", exif=turned()), heic.getvalue()):
        assert pixels(data).shape == (64, 48, 3)
        broken = data.replace(b"MM\0*", b"????")
        assert broken != data
        same(pixels(broken), pixels(data))


def test_value_range_is_one_of_stored_values():
    colour = DEEP[..., :3] >> 5
    grey = np.ascontiguousarray(colour[..., 0])
    files = [
        (b"P5 64 48 4095\n" + grey.astype(">u2").tobytes(), grey),
        (b"P2 64 48 4095\n# a comment\n" + " ".join(map(str, grey.flat)).encode(), grey),
        (b"P6 64 48 4095\n" + colour.astype(">u2").tobytes(), colour),
        (bytes(imagecodecs.jpeg2k_encode(colour, level=0, bitspersample=12)), colour),
    ]
    for data, values in files:
        same(pixels(data), np.rint(values / 4095 * 255))
        same(pixels(data, value_range=(0, 4095)), pixels(data))
        same(pixels(data, value_range=(0, 2047)), np.rint(values / 2047 * 255))
        assert "damaged" in error(data[:-900])
    same(pixels(b"P6 64 48 65535\n" + colour.astype(">u2").tobytes(), value_range=(0, 4095)), pixels(files[2][0]))
    same(pixels(bytes(imagecodecs.jpeg2k_encode(RGB >> 4, level=0, bitspersample=4))), (RGB >> 4) * 17)


def test_value_range_is_not_applied_to_an_alpha_on_its_own_scale():
    tags = {"photometric": "rgb", "extrasamples": [2]}
    floats = np.dstack([RGB, ALPHA / 255]).astype(np.float32)
    same(pixels(tiff(floats, **tags), value_range=(0, 255)), composite(RGB, ALPHA))
    for scale in (16, 257):
        deep = np.dstack([RGB * np.uint16(16), ALPHA * np.uint16(scale)])
        same(pixels(tiff(deep, **tags), value_range=(0, 4080)), composite(RGB, ALPHA))


def test_the_peak_of_sixteen_bits_is_reported():
    dim = np.dstack([DEEP[..., :3] >> 4, np.full((48, 64), 65535, np.uint16)])
    data = bytes(imagecodecs.png_encode(dim))
    assert decode(data, ImageOptions()).peak == dim[..., :3].max()
    assert decode(data, ImageOptions(value_range=(0, 4095))).peak is None
    assert decode(b"P5 1 1 4095\n\0\7", ImageOptions()).peak is decode(JPEG, ImageOptions()).peak is None


@pytest.mark.parametrize("keywords", [{"imagej": True}, {"ome": True}, {}])
def test_channels_in_pages_are_refused_but_slices_are_not(keywords):
    planes = np.moveaxis(RGB, -1, 0)
    channels, slices = (
        tiff(planes, photometric="minisblack", metadata={"axes": a}, **keywords) for a in ("CYX", "ZYX")
    )
    assert "3 channels" in error(channels)
    same(pixels(slices), RGB[..., 0])
    assert decode(slices, ImageOptions()).has_more
    same(pixels(tiff(RGB, photometric="rgb", metadata={"axes": "YXS"}, **keywords)), RGB)


@pytest.mark.parametrize("kind", ["GIF", "TIFF", "WEBP", "PNG", "AVIF"])
def test_further_frames_are_reported(kind):
    several = saved(PICTURE, kind, save_all=True, append_images=[PICTURE.rotate(180)])
    assert decode(several, ImageOptions()).has_more
    assert not decode(saved(PICTURE, kind), ImageOptions()).has_more
    assert starts_as_image(several)


def test_a_raw_files_preview_is_not_scored():
    nested = io.BytesIO()
    with tifffile.TiffWriter(nested) as writer:
        writer.write(RGB[::4, ::4], subifds=1)
        writer.write(DEEP[..., 0], photometric="cfa")
    plain = tiff(RGB)
    directory = plain[8 : 8 + 2 + 12 * plain[8] + 4]
    canon = b"II*\0" + len(plain).to_bytes(4, "little") + b"CR\2\0" + plain[12:] + directory
    for data in (nested.getvalue(), canon, tiff(RGB, extratags=[(50706, "B", 4, (1, 4, 0, 0))])):
        assert "camera raw" in error(data)


def test_a_tiff_whose_pixels_would_be_filled_in():
    tile = np.ascontiguousarray(RGB[:16, :16])
    sparse = tiff(iter([tile, None]), shape=(16, 32, 3), dtype="uint8", tile=(16, 16), compression="zlib")
    assert "damaged" in error(sparse)
    for whole in (tiff(RGB, compression="jpeg"), saved(PICTURE, "TIFF", compression="jpeg")):
        assert np.abs(pixels(whole) - RGB.astype(int)).mean() < 12
        place = whole.index(b"\xff\xda") + 200
        assert "damaged" in error(whole[:place] + jpeg.END + whole[place + 2 :])


def test_a_tiff_that_does_not_say_which_is_black():
    same(pixels(tiff(RGB[..., 0]).replace(b"\6\1\3\0", b"\7\1\3\0", 1)), RGB[..., 0])


LARGE = Image.fromarray(dead_leaves((523, 790), 900))
SCALED = ImageOptions(jpeg="scaled")


@pytest.mark.parametrize(("side", "height"), [(None, 523), (262, 523), (261, 262), (130, 131), (66, 131), (65, 66)])
def test_a_scaled_jpeg_is_never_smaller_than_is_needed(side, height):
    decoded = decode(saved(LARGE, "JPEG", exif=turned()), SCALED, side)
    assert (decoded.pixels.shape[1], decoded.size) == (height, (790, 523))
    assert decode(saved(LARGE, "JPEG"), ImageOptions(), side).pixels.shape == (523, 790, 3)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("keywords", [{"subsampling": 0}, {"subsampling": 2}, {"restart_marker_rows": 1}])
def test_leaving_out_the_scans_of_detail_changes_no_pixel(mode, keywords):
    image = LARGE.resize((1203, 1001)).convert(mode)  # more blocks than one run holds
    progressive, baseline = (saved(image, "JPEG", progressive=choice, **keywords) for choice in (True, False))
    assert len(jpeg._without_detail(progressive, jpeg.read_header(progressive))) < 0.9 * len(progressive)
    same(decode(progressive, SCALED, 64).pixels, decode(baseline, SCALED, 64).pixels)
    with pytest.raises(pm.PixmetricsError, match="truncated"):
        decode(progressive[:-500], SCALED, 64)


def test_scaled_scores_are_close_and_the_option_is_recorded():
    data = saved(LARGE, "JPEG", quality=95)
    exact, scaled = (pm.score(data, size=128, options={"image": {"jpeg": choice}}) for choice in ("cpu", "scaled"))
    assert scaled.select(["width", "height"]).to_pylist() == [{"width": 790, "height": 523}]
    assert b'"jpeg": "scaled"' in scaled.schema.metadata[b"pixmetrics"]
    for column in ("luminance", "contrast", "complexity"):
        assert scaled[column] != exact[column]
        assert scaled[column][0].as_py() == pytest.approx(exact[column][0].as_py(), rel=0.03)
