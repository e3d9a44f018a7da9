"""ImageDecoder, on lossless files that are written byte by byte: a compressor's output changes with its release."""

import struct
import zlib
from collections.abc import Callable
from functools import cache

import numpy as np

from conformance.authoring import Call, Context, Draw, Unspecified, operator


def _png(pixels: np.ndarray) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, channels = pixels.shape
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    stored = b"\x78\x01\x01" + struct.pack("<HH", len(rows), len(rows) ^ 0xFFFF) + rows
    header = struct.pack(">IIBB3x", width, height, 8, 2 if channels == 3 else 0)
    data = stored + struct.pack(">I", zlib.adler32(rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def _bmp(pixels: np.ndarray) -> bytes:
    height, width, _ = pixels.shape
    rows = b"".join(row.tobytes() + bytes(-3 * width % 4) for row in pixels[::-1, :, ::-1])
    return struct.pack("<2sI4xIIiiHH4xI16x", b"BM", 54 + len(rows), 54, 40, width, height, 1, 24, len(rows)) + rows


def _pnm(pixels: np.ndarray) -> bytes:
    height, width, channels = pixels.shape
    return f"P{6 if channels == 3 else 5}\n{width} {height}\n255\n".encode() + pixels.tobytes()


def _tiff(pixels: np.ndarray) -> bytes:
    """One uncompressed RGB strip. The sample widths are at offset 8, the pixels at 14, and then the directory."""
    height, width, _ = pixels.shape
    data = pixels.tobytes() + bytes(pixels.size % 2)
    short, long = 3, 4
    tags = [(256, long, 1, width), (257, long, 1, height), (258, short, 3, 8), (259, short, 1, 1), (262, short, 1, 2)]
    tags += [(273, long, 1, 14), (277, short, 1, 3), (278, long, 1, height), (279, long, 1, pixels.size)]
    directory = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags) + bytes(4)
    return struct.pack("<2sHI3H", b"II", 42, 14 + len(data), 8, 8, 8) + data + directory


Format = tuple[Callable[[np.ndarray], bytes], int]
FORMATS: dict[str, Format] = {
    "png": (_png, 3),
    "bmp": (_bmp, 3),
    "ppm": (_pnm, 3),
    "tiff": (_tiff, 3),
    "gray_png": (_png, 1),
    "pgm": (_pnm, 1),
}
SIZES = ((4, 5), (7, 2))


@cache
def _picture(size: tuple[int, int], channels: int) -> np.ndarray:
    return Draw("picture").array([*size, channels], "u8", 0, 255)


def _decoded(stream: np.ndarray, pixel_format: str = "RGB") -> np.ndarray:
    """Decoding a lossless file gives back the picture that it was made from."""
    pictures = [(encode, _picture(size, channels)) for encode, channels in FORMATS.values() for size in SIZES]
    pixels = next(picture for encode, picture in pictures if encode(picture) == stream.tobytes())
    if pixel_format == "Grayscale":
        return pixels[..., :1]
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))[..., :: -1 if pixel_format == "BGR" else 1]


@operator(
    "ImageDecoder",
    _decoded,
    file=FORMATS,
    pixel_format={"format_unset": None, "rgb": "RGB", "bgr": "BGR", "grayscale": "Grayscale"},
)
def image_decoder(c: Context, file: Format, pixel_format: str | None) -> Call:
    encode, channels = file
    stream = np.frombuffer(encode(_picture(SIZES[c.dim("picture", 0, 1)], channels)), np.uint8)
    mixed = pixel_format == "Grayscale" and channels == 3
    leeway = {0: Unspecified("the spec gives no weights for the colours")} if mixed else None
    return c.call(c.data(stream), pixel_format=pixel_format, leeway=leeway)


@image_decoder.invalid("stream_rank", "the input must have rank 1", shown_by="node", quick=False)
def image_decoder_stream_rank(c: Context, broken: bool) -> Call:
    stream = np.frombuffer(_png(_picture(SIZES[0], 3)), np.uint8)
    return c.call(c.data(stream[None] if broken else stream))
