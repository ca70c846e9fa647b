"""Synthetic data, one training loop and one recipe per model."""

# Each model's recipe, as `module:class`. They are strings so that listing them does not import torch.
MODELS = {
    "generator": "generator:GeneratorRecipe",
    "estimator": "estimator:EstimatorRecipe",
    "detail": "detail:DetailRecipe",
    "discriminator": "discriminator:DiscriminatorRecipe",
    "chroma": "chroma:ChromaRecipe",
    "matte": "matte:MatteRecipe",
    "neighbours": "neighbours:NeighboursRecipe",
    "codec": "codec_repair:CodecRepairRecipe",
    "codec_detector": "codec_detector:CodecDetectorRecipe",
    "denoiser": "denoiser:DenoiserRecipe",
    "clipart": "clipart:ClipArtRecipe",
    "preprint": "halftone:PreprintRecipe",
    "scanner": "halftone:ScannerRecipe",
    "scan": "halftone:ScanRecipe",
    "descreen": "halftone:DescreenRecipe",
    "moire": "moire:MoireRecipe",
}
# The stages of `acutance train blind`: models that train together on one bank, and their fraction of the time.
BLIND_STAGES = (
    (("estimator", "generator", "detail", "discriminator"), 0.85),
    (("neighbours",), 0.15),
)
