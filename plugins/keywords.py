"""The types of the array API's keywords. `keyword_generator.py` generates this file; do not edit it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict


class EstimateKeywords(TypedDict, total=False):
    local: bool
    blurred_in: Literal["auto", "light", "curve"]
    cuts: str
    track_blur: bool
    reference: str | int | Sequence[int] | None
    refine: int
    weights: str | Path | None
    device: Literal[
        "auto", "cpu", "cuda", "mps", "cuda:0", "cuda:1", "cuda:2", "cuda:3", "cuda:4", "cuda:5", "cuda:6", "cuda:7"
    ]
    layers: Mapping[str, Literal["colour", "matte", "data", "vector", "smooth", "normal", "cryptomatte"]]


class UpscaleKeywords(TypedDict, total=False):
    local: bool
    blurred_in: Literal["auto", "light", "curve"]
    cuts: str
    track_blur: bool
    reference: str | int | Sequence[int] | None
    refine: int
    scale: float
    format: str | None
    mix: float
    grain: float
    deblock: Literal["auto", "none", "chroma", "light", "medium", "heavy"]
    sharpness: float
    neighbours: int
    view: Literal["result", "plain", "wipe", "difference", "kernels"]
    wipe: float
    edges: Literal["auto", "wrap", "clamp"]
    crop: str | int | Sequence[int] | None
    sigma_layer: bool
    weights: str | Path | None
    device: Literal[
        "auto", "cpu", "cuda", "mps", "cuda:0", "cuda:1", "cuda:2", "cuda:3", "cuda:4", "cuda:5", "cuda:6", "cuda:7"
    ]
    layers: Mapping[str, Literal["colour", "matte", "data", "vector", "smooth", "normal", "cryptomatte"]]
    tile: int | None


class DeblurKeywords(TypedDict, total=False):
    mix: float
    grain: float
    view: Literal["result", "plain", "wipe", "difference", "kernels"]
    wipe: float
    blurred_in: Literal["auto", "light", "curve"]
    edges: Literal["auto", "wrap", "clamp"]
    weights: str | Path | None
    device: Literal[
        "auto", "cpu", "cuda", "mps", "cuda:0", "cuda:1", "cuda:2", "cuda:3", "cuda:4", "cuda:5", "cuda:6", "cuda:7"
    ]
    layers: Mapping[str, Literal["colour", "matte", "data", "vector", "smooth", "normal", "cryptomatte"]]
    tile: int | None


class DenoiseKeywords(TypedDict, total=False):
    strength: float
    mix: float
    neighbours: int
    view: Literal["result", "grain"]
    cuts: str
    layers: Mapping[str, Literal["colour", "matte", "data", "vector", "smooth", "normal", "cryptomatte"]]
    weights: str | Path | None
    device: Literal[
        "auto", "cpu", "cuda", "mps", "cuda:0", "cuda:1", "cuda:2", "cuda:3", "cuda:4", "cuda:5", "cuda:6", "cuda:7"
    ]
    tile: int | None


class RegrainKeywords(TypedDict, total=False):
    amount: float
    seed: int
    cuts: str
    layers: Mapping[str, Literal["colour", "matte", "data", "vector", "smooth", "normal", "cryptomatte"]]


class DegradeKeywords(TypedDict, total=False):
    grain: float
    size: Literal["same", "half"]
    region: str
    blurred_in: Literal["light", "curve", "file", "auto"]
    layers: Mapping[str, Literal["colour", "matte", "data", "vector", "smooth", "normal", "cryptomatte"]]


class ClipArtKeywords(TypedDict, total=False):
    scale: float
    format: str | None
    antialias: Literal["auto", "on", "off"]
    simplify: float
    kind: Literal["auto", "flat", "shaded", "pixels"]
    palette: str | Path | None
    weights: str | Path | None
    device: Literal[
        "auto", "cpu", "cuda", "mps", "cuda:0", "cuda:1", "cuda:2", "cuda:3", "cuda:4", "cuda:5", "cuda:6", "cuda:7"
    ]
    layers: Mapping[str, Literal["colour", "matte", "data", "vector", "smooth", "normal", "cryptomatte"]]


class HalftoneKeywords(TypedDict, total=False):
    scale: float
    format: str | None
    kind: Literal["auto", "preprint", "scan"]
    descreen: bool
    weights: str | Path | None
    device: Literal[
        "auto", "cpu", "cuda", "mps", "cuda:0", "cuda:1", "cuda:2", "cuda:3", "cuda:4", "cuda:5", "cuda:6", "cuda:7"
    ]
    layers: Mapping[str, Literal["colour", "matte", "data", "vector", "smooth", "normal", "cryptomatte"]]
