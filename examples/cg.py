"""A minimal renderer: two spheres and some wires over a transparent background, with Blender's pass names."""

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage import data

# Samples along each axis of a pixel.
OVERSAMPLING = 6
# In pixels.
PIXEL_FILTER_SIGMA = 0.4
# Cryptomatte IDs, which may be any floats.
OBJECT_IDS = np.array([0x3F12AB34, 0xC1F00D55, 0x42BEEF01], np.uint32).view(np.float32)
BACKGROUND_DEPTH = 1000.0


def render(size):
    """Return the scene's channels by name, each (size, size)."""
    y, x = (np.mgrid[: size * OVERSAMPLING, : size * OVERSAMPLING] + 0.5) / (size * OVERSAMPLING)
    object_index = np.full(x.shape, -1)
    depth = np.full(x.shape, BACKGROUND_DEPTH)
    normal = np.zeros((*x.shape, 3))

    def draw_object(index, offset_x, offset_y, radius, distance):
        offset_z = np.sqrt((radius**2 - offset_x**2 - offset_y**2).clip(0))
        is_visible = (offset_z > 0) & (distance - offset_z < depth)
        object_index[is_visible] = index
        depth[is_visible] = (distance - offset_z)[is_visible]
        normal[is_visible] = np.dstack([offset_x, offset_y, offset_z])[is_visible] / radius

    draw_object(0, x - 0.4, y - 0.55, 0.3, 5)
    draw_object(1, x - 0.66, y - 0.42, 0.2, 3)
    for intercept, slope, radius in (0.1, 0.2, 0.006), (0.3, 0.5, 0.01), (0.95, -0.3, 0.004):
        draw_object(2, (x - intercept - slope * y) / np.hypot(1, slope), 0 * y, radius, 2)

    alpha = (object_index >= 0)[..., None].astype(float)
    texture = (data.astronaut()[(y * 160).astype(int) + 40, (x * 160).astype(int) + 140] / 255) ** 2.2
    flat_colours = np.array([[0, 0, 0], [0.8, 0.3, 0], [0.1, 0.5, 0.7]])
    albedo = np.where((object_index == 0)[..., None], texture, flat_colours[object_index])
    lambert_term = (normal @ np.array([-0.5, -0.6, 0.62])).clip(0)[..., None]
    reflectances = {"Diff": albedo * alpha, "Gloss": 0.06 * alpha * np.ones(3)}
    lights = {
        "DiffDir": 1.6 * lambert_term * [1, 0.9, 0.8],
        "DiffInd": (0.15 + 0.1 * normal[..., 1:2]) * [0.7, 0.8, 1],
        "GlossDir": 60 * lambert_term**80 * np.ones(3),
    }

    layers = {f"{lobe}Col": _filter_samples(reflectance) for lobe, reflectance in reflectances.items()}
    radiances = {name: _filter_samples(reflectances[name[:-3]] * light) for name, light in lights.items()}
    # As in Cycles, a light pass is the radiance divided by the colour pass, after the pixel filter.
    layers |= {name: radiance / np.maximum(layers[f"{name[:-3]}Col"], 1e-9) for name, radiance in radiances.items()}
    beauty = np.dstack([sum(radiances.values()), _filter_samples(alpha)])
    channels = dict(zip("RGBA", np.moveaxis(beauty, 2, 0), strict=True))
    for name, pixels in layers.items():
        channels |= {f"{name}.{channel}": pixels[..., index] for index, channel in enumerate("RGB")}
    channels["Depth.Z"] = depth[OVERSAMPLING // 2 :: OVERSAMPLING, OVERSAMPLING // 2 :: OVERSAMPLING]

    object_coverages = [_filter_samples(object_index == index) for index in range(len(OBJECT_IDS))]
    coverages = np.dstack([*object_coverages, np.zeros((size, size))])
    order = np.argsort(-coverages, 2)
    for rank in range(4):
        id_channel, coverage_channel = _get_rank_channels(rank)
        coverage = np.take_along_axis(coverages, order[..., rank, None], 2)[..., 0]
        channels[id_channel] = np.where(coverage > 0, np.append(OBJECT_IDS, 0)[order[..., rank]], 0)
        channels[coverage_channel] = coverage
    return {name: plane.astype(np.float32) for name, plane in channels.items()}


def extract_cryptomatte(channels, object_id):
    """Return the matte of `object_id` from the Cryptomatte layers in `channels`."""
    return sum(
        np.where(channels[id_channel] == object_id, channels[coverage_channel], 0)
        for id_channel, coverage_channel in map(_get_rank_channels, range(4))
    )


def _get_rank_channels(rank):
    """Return the names of the ID channel and the coverage channel of the Cryptomatte `rank`."""
    return [f"CryptoObject0{rank // 2}.{channel}" for channel in ("rg", "ba")[rank % 2]]


def _filter_samples(samples):
    """Apply the pixel filter to `samples`, and return (size, size, channels) pixels."""
    sigma = PIXEL_FILTER_SIGMA * OVERSAMPLING
    blurred = gaussian_filter(np.atleast_3d(samples).astype(np.float32), (sigma, sigma, 0), truncate=2.5)
    return blurred[2::OVERSAMPLING, 2::OVERSAMPLING] / 2 + blurred[3::OVERSAMPLING, 3::OVERSAMPLING] / 2
