"""The filters and steps that float and quantized convolutions share."""

from typing import Any, NamedTuple

from conformance.authoring import Context

from ._geometry import DILATIONS, KERNEL, PADDINGS, STRIDES, Attributes, for_rank


class Filter(NamedTuple):
    channels: int = 4
    maps: int = 3
    group: int | None = None
    kernel: tuple[int, int, int] | None = None
    declared: bool = True
    """Whether the node has `kernel_shape`."""

    def weight_shape(self, rank: int) -> tuple[int, ...]:
        return (self.maps, self.channels // (self.group or 1), *(self.kernel or KERNEL)[-rank:])

    def tuned(self, c: Context) -> "Filter":
        """The filter with the channels of a case that aims at tuned kernels. At most 65 maps keep the weights small."""
        if not (channels := c.tuned(0)):
            return self
        if self.group:
            return self._replace(channels=channels, maps=channels, group=channels)
        return self._replace(channels=channels, maps=channels if channels < 100 else 16)

    def attributes(self, kernel: tuple[int, int, int] = KERNEL) -> Attributes:
        return {"group": self.group, "kernel_shape": (self.kernel or kernel) if self.declared else None}


FILTERS = {
    "dense": Filter(),
    "nokernelshape": Filter(declared=False),
    "groups": Filter(4, 6, 2),
    "depthwise": Filter(5, 5, 5, (3, 3, 3)),
    "multiplier": Filter(3, 6, 3),
    "pointwise": Filter(4, 4, kernel=(1, 1, 1)),
    "manychannels": Filter(17, 19, kernel=(3, 3, 3)),
}
STEPS: dict[str, Attributes] = {
    "unit": {},
    "strides": STRIDES,
    "dilations": DILATIONS,
    "strides_dilations": {**STRIDES, **DILATIONS},
    "stride2_pad1": {"strides": (2, 2, 2), **PADDINGS["pads"]},
    "stride4": {"strides": (4, 4, 4)},
}


def filter_window(c: Context, rank: int, filters: Filter, padding: Attributes, step: Attributes) -> dict[str, Any]:
    c.require(not (padding and "pads" in step))
    return for_rank(rank, filters.attributes(), padding, step)
