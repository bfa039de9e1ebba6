"""Encodes a figure as the bytes of a file."""

import io
from functools import lru_cache
from math import ceil
from typing import Any

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from PIL import Image

from nnexp.network import Array

INDEXED_PNG = "indexed_png"  # a file format: 256 colours, in a third of the bytes
PNG_COMPRESSION_LEVEL = 2
TEXT_CACHE_SIZE = 2048  # lines


@lru_cache(TEXT_CACHE_SIZE)
def _measure_text(text: str, font: FontProperties, dpi: float) -> tuple[float, float, float]:
    return RendererAgg(1, 1, dpi).get_text_width_height_descent(text, font, False)


@lru_cache(TEXT_CACHE_SIZE)
def _rasterize_text(
    text: str, font: FontProperties, dpi: float, color: tuple[float, ...]
) -> tuple[Array, int]:
    """Return the RGBA pixels of a line, bottom row first, and the offset of its origin from two edges."""
    width, height, _ = _measure_text(text, font, dpi)
    padding = ceil(font.get_size_in_points() * dpi / 72 / 2)  # holds descenders and side bearings
    renderer = RendererAgg(ceil(width) + 2 * padding, ceil(height) + 3 * padding, dpi)
    context = renderer.new_gc()
    context.set_foreground(color)  # type: ignore[arg-type]
    renderer.draw_text(context, padding, renderer.height - padding, text, font, 0)
    return np.asarray(renderer.buffer_rgba())[::-1].copy(), padding


class TextCachingRenderer(RendererAgg):
    """Rasterises each distinct line of text once. Ticks, legends and captions repeat across figures."""

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        return _measure_text(s, prop, self.dpi)

    def draw_text(
        self, gc: GraphicsContextBase, x: float, y: float, s: str, prop: FontProperties, angle: float,
        ismath: Any = False, mtext: Any = None,
    ) -> None:  # fmt: skip
        if angle not in (0, 90):
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        pixels, padding = _rasterize_text(s, prop, self.dpi, tuple(gc.get_rgb()))
        left, bottom = round(x) - padding, round(self.height - y) - padding
        if angle:
            left, pixels = round(x) + padding - len(pixels), np.rot90(pixels, -1).copy()
        self.draw_image(gc, left, bottom, pixels)


@lru_cache(8)
def _get_renderer(width: int, height: int, dpi: float) -> TextCachingRenderer:
    """Figures of one size share a pixel buffer, which each would otherwise hold until garbage collection."""
    return TextCachingRenderer(width, height, dpi)


def rasterize_figure(figure: Figure) -> Image.Image:
    size = round(figure.bbox.width), round(figure.bbox.height)
    renderer = _get_renderer(*size, figure.dpi)
    renderer.clear()
    figure.draw(renderer)
    return Image.frombytes("RGB", size, renderer.buffer_rgba(), "raw", "RGBX")


def encode_figure(figure: Figure, file_format: str) -> bytes:
    """Return `figure` as `png`, `svg`, `pdf` or `INDEXED_PNG`."""
    content = io.BytesIO()
    if file_format not in ("png", INDEXED_PNG):
        figure.savefig(content, format=file_format)
        return content.getvalue()
    image = rasterize_figure(figure)
    if file_format == INDEXED_PNG:
        image = image.quantize(method=Image.Quantize.FASTOCTREE)
        colors = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
        # Quantisation averages the white background with similar colours.
        colors[np.asarray(image)[0, 0]] = 255
        image.putpalette(colors.tobytes())
    image.save(content, "png", compress_level=PNG_COMPRESSION_LEVEL, dpi=(figure.dpi, figure.dpi))
    return content.getvalue()
