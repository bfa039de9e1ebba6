"""Encodes a figure as the bytes of a file."""

import io
from dataclasses import dataclass

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from nnexp.reporting.plots.canvas import Drawing

INDEXED_PNG = "indexed_png"  # a file format: 256 colours, in a third of the bytes
PNG_COMPRESSION_LEVEL = 2


@dataclass(frozen=True)
class RenderedFigure:
    name: str  # safe as a file name
    description: str
    content: bytes
    size: tuple[float, float]  # inches


def render_figure(drawing: Drawing, file_format: str, name: str = "") -> RenderedFigure:
    """Encode `drawing` as `png`, `svg`, `pdf` or `INDEXED_PNG`."""
    figure, content = drawing.figure, io.BytesIO()
    if file_format in ("png", INDEXED_PNG):
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()
        image = Image.frombytes("RGB", size, pixels, "raw", "RGBX")
        if file_format == INDEXED_PNG:
            image = image.quantize(method=Image.Quantize.FASTOCTREE)
            colors = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
            colors[np.asarray(image)[0, 0]] = 255  # quantisation averages white with similar colours
            image.putpalette(colors.tobytes())
        image.save(content, "png", compress_level=PNG_COMPRESSION_LEVEL, dpi=(figure.dpi, figure.dpi))
    else:
        figure.savefig(content, format=file_format)
    description = f"{drawing.text.title}. {drawing.text.caption}"
    return RenderedFigure(name, description, content.getvalue(), tuple(figure.get_size_inches()))
