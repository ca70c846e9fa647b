"""The network class for each model name, so that a studio's weights can be validated before any frame is rendered."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from acutance.core.weights import load_network

# As `module:class` under acutance.core, so that only those in use are imported.
NETWORKS = {
    "generator": "blind.networks.generator:Generator",
    "detail": "blind.networks.detail:DetailNetwork",
    "estimator": "blind.networks.estimator:Estimator",
    "discriminator": "blind.networks.discriminator:Discriminator",
    "chroma": "blind.networks.chroma:ChromaCleaner",
    "matte": "blind.networks.matte:MatteGenerator",
    "neighbours": "blind.temporal.fusion:Fusion",
    "codec": "blind.compression.network:CodecRepairNetwork",
    "codec_detector": "blind.compression.detection:CodecDetector",
    "denoiser": "blind.grain.network:Denoiser",
    "clipart": "clipart.network:ClipArtNetwork",
    "preprint": "halftone.networks:ToneRecoverer",
    "scanner": "halftone.measure:ScanEstimator",
    "scan": "halftone.networks:ScanUpscalingNetwork",
    "descreen": "halftone.networks:Descreener",
    "moire": "halftone.moire:MoireClassifier",
}


def check_weights(models: Iterable[str], weights_path: Path) -> None:
    """Raise `AcutanceError` unless each of `models` loads with `weights_path`, a weights file or a directory."""
    for model in set(models) & set(NETWORKS):
        module_name, _, class_name = NETWORKS[model].partition(":")
        network_class = getattr(import_module(f"acutance.core.{module_name}"), class_name)
        load_network(network_class, weights_path, "cpu")
