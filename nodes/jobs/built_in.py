"""The modules of the built-in nodes. This imports nothing, so that the command line's help starts quickly."""

# By node name, in the order in which the nodes are listed.
BUILT_IN_MODULES = {
    "Read": "acutance.nodes.read",
    "Write": "acutance.nodes.write",
    "EstimateKernel": "acutance.nodes.upscale.estimate_kernel",
    "Upscale": "acutance.nodes.upscale.node",
    "Deblur": "acutance.nodes.upscale.deblur",
    "Denoise": "acutance.nodes.grain.denoise",
    "Regrain": "acutance.nodes.grain.regrain",
    "Degrade": "acutance.nodes.upscale.degrade",
    "ClipArt": "acutance.nodes.artwork.clipart",
    "Recolour": "acutance.nodes.artwork.recolour",
    "Halftone": "acutance.nodes.artwork.halftone",
    "Screen": "acutance.nodes.artwork.screen",
    "MoireMeter": "acutance.nodes.artwork.moire_meter",
    "Matte": "acutance.nodes.matte",
    "Beauty": "acutance.nodes.beauty",
    "Merge": "acutance.nodes.merge",
    "Reformat": "acutance.nodes.reformat",
    "Crop": "acutance.nodes.crop",
    "Interlace": "acutance.nodes.interlace",
    "Colorspace": "acutance.nodes.colorspace",
}
