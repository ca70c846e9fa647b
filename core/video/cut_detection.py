"""Finding the cuts and dissolves of an edit, from a thumbnail of each frame."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from acutance.core.video.shot_list import Transition
from acutance.core.video.thumbnails import Thumbnail

# A frame is flat, as at the bottom of a fade, unless this fraction of it has detail of this many 8-bit codes.
_MIN_DETAILED_FRACTION = 0.1
_MIN_CONTRAST = 0.5
# In 8-bit codes: rows and columns at the edge that stay below this in both frames are letterbox bars.
_MAX_BAR_CODE = 20
# Frames with this similarity show the same scene. Unrelated ones stay near 0.2.
_MIN_SIMILARITY = 0.5
# At a cut the similarity is at least this far below that of the pairs before and after. In a whip pan all are low.
_MIN_SIMILARITY_DROP = 0.3
# The longest flash or occlusion, in frames, after which a shot goes on.
_MAX_FLASH_LENGTH = 5
# In frames: the longest flat run inside a fade, and the largest distance between the mismatches of one event.
_MAX_FLAT_LENGTH = 36
_MAX_EVENT_GAP = 2
# A cut is one mismatch, or two around a frame that mixes both shots, as interlace and rate conversion leave.
_MAX_CUT_MISMATCHES = 2
# Dissolves are sought between frames this far before and after their centre.
_DISSOLVE_RADII = 4, 8, 16, 32
# At a dissolve's centre: the limits on the sum of both scenes' weights, the minimum of each, and the fraction of the
# frame's detail that they must explain.
_WEIGHT_SUM_RANGE = 0.6, 1.2
_MIN_WEIGHT = 0.25
_MIN_EXPLAINED_FRACTION = 0.35
# The maximum power of its detail, relative to the mean of both scenes'.
_MAX_POWER_RATIO = 0.65


def find_transitions(thumbnails: Sequence[Thumbnail]) -> list[Transition]:
    """Return the cuts and dissolves among consecutive `thumbnails`, in order, by index."""
    # Flat frames match nothing, so a fade or a white flash is judged by the frames on either side of it.
    indices = [index for index, thumbnail in enumerate(thumbnails) if not _is_flat(thumbnail)]
    detailed = [thumbnails[index] for index in indices]
    cuts = _find_cuts(detailed)
    transitions = {Transition((indices[cut - 1] + indices[cut] + 1) // 2) for cut in cuts}
    for start, stop in pairwise([0, *cuts, len(detailed)]):
        for first, last in _find_dissolves(detailed[start:stop]):
            transitions.add(Transition(indices[start + first], indices[start + last] - indices[start + first] + 1))
    # A long flat run is a shot of its own, so that no decision depends on frames beyond a short distance.
    for before, after in pairwise([-1, *indices, len(thumbnails)]):
        if after - before > _MAX_FLAT_LENGTH:
            transitions = {each for each in transitions if each.start > after or each.start + each.length <= before}
            transitions |= {Transition(index) for index in (before + 1, after) if 0 < index < len(thumbnails)}
    return sorted(transitions)


def is_single_shot(get_thumbnail: Callable[[int], Thumbnail], frame_count: int, sample_count: int) -> bool:
    """Return whether `sample_count` evenly spaced frames of `frame_count` have no transition between them.

    It bisects only where two samples do not match, so a long shot costs few reads.
    """
    stack = list(pairwise(np.linspace(0, frame_count - 1, sample_count).round().astype(int).tolist()))
    while stack:
        first, last = stack.pop()
        pair = get_thumbnail(first), get_thumbnail(last)
        if all(map(_is_flat, pair)) or compute_similarity(*pair) >= _MIN_SIMILARITY:
            continue
        middle = (first + last) // 2
        if last - first > _DISSOLVE_RADII[0]:
            if _is_mixture(get_thumbnail(middle), *pair):
                return False
            stack += [(first, middle), (middle, last)]
            continue
        surrounding = range(max(first - _MAX_FLASH_LENGTH, 0), min(last + _MAX_FLASH_LENGTH + 1, frame_count))
        if any(map(_is_flat, pair)) or find_transitions(list(map(get_thumbnail, surrounding))):
            return False
    return True


def compute_similarity(first: Thumbnail, second: Thumbnail) -> float:
    """Return the correlation of two frames' locally normalised detail, once aligned. It ignores their brightness."""
    first, second = (np.asarray(cv2.equalizeHist(thumbnail), np.uint8) for thumbnail in _crop_bars(first, second))
    reference = _normalise_contrast(first)
    unaligned = _correlate(reference, _normalise_contrast(second))
    if unaligned > (1 + _MIN_SIMILARITY) / 2:
        return unaligned
    return max(unaligned, _correlate(reference, _normalise_contrast(_align(second, first))))


def compute_difference(first: Thumbnail, second: Thumbnail) -> float:
    """Return how unlike two frames of any shots are, in their detail and in their distribution of brightness."""
    histogram_distance = np.abs(np.sort(first, None).astype(float) - np.sort(second, None)).mean() / 255
    return float(histogram_distance) + 1 - compute_similarity(first, second)


def _is_flat(thumbnail: Thumbnail) -> bool:
    return bool((np.abs(_extract_detail(thumbnail)) > _MIN_CONTRAST).mean() < _MIN_DETAILED_FRACTION)


def _find_cuts(thumbnails: Sequence[Thumbnail]) -> list[int]:
    """Return the index of each frame that follows a cut."""
    # Each frame's similarity to the one before. The ends count as matches.
    similarities = [1.0, *(compute_similarity(*pair) for pair in pairwise(thumbnails)), 1.0]
    mismatches = [index for index, similarity in enumerate(similarities) if similarity < _MIN_SIMILARITY]
    cuts = []
    # Mismatches that are close together are one event, such as a whip pan in animation whose frames are held.
    for event in np.split(mismatches, np.flatnonzero(np.diff(mismatches) > _MAX_EVENT_GAP) + 1):
        if not 0 < len(event) <= _MAX_CUT_MISMATCHES:
            continue
        first, last = int(event[0]), int(event[-1])
        index = min(range(first, last + 1), key=similarities.__getitem__)
        is_abrupt = similarities[index] < min(similarities[first - 1], similarities[last + 1]) - _MIN_SIMILARITY_DROP
        if is_abrupt and not _is_flash(thumbnails, first, last):
            cuts.append(index)
    return cuts


def _is_flash(thumbnails: Sequence[Thumbnail], first: int, last: int) -> bool:
    """Return whether one scene is on both sides of the mismatches from `first` to `last`, within a flash's length."""
    distances = range(_MAX_FLASH_LENGTH + 1)
    pairs = [(first - 1, last + distance) for distance in distances]
    pairs += [(first - 1 - distance, last) for distance in distances]
    return any(
        compute_similarity(thumbnails[before], thumbnails[after]) >= _MIN_SIMILARITY
        for before, after in pairs
        if before >= 0 and after < len(thumbnails)
    )


def _find_dissolves(thumbnails: Sequence[Thumbnail]) -> list[tuple[int, int]]:
    """Return the first and last index of each dissolve in a run of frames that has no cut."""
    dissolves: list[tuple[int, int]] = []
    for radius in _DISSOLVE_RADII:
        for centre in range(radius, len(thumbnails) - radius, radius // 2):
            window = thumbnails[centre - radius : centre + radius + 1]
            is_known = any(first <= centre + radius and centre - radius <= last for first, last in dissolves)
            if is_known or not _is_mixture(window[radius], window[0], window[-1]):
                continue
            dissolves.append(_measure_dissolve(thumbnails, centre, radius))
    return dissolves


def _is_mixture(thumbnail: Thumbnail, before: Thumbnail, after: Thumbnail) -> bool:
    """Return whether `thumbnail` shows two unrelated scenes, `before` and `after`, on top of each other."""
    # The mean of two unrelated images has half of their mean power, whereas motion keeps it.
    power, *end_powers = (_extract_detail(each).var() for each in _crop_bars(thumbnail, before, after))
    if power > _MAX_POWER_RATIO * np.mean(end_powers) or compute_similarity(before, after) >= _MIN_SIMILARITY:
        return False
    weights, explained_fraction = _unmix(thumbnail, before, after)
    # In a pan each scene fills its own part of the frame, at a weight of one.
    has_unit_sum = _WEIGHT_SUM_RANGE[0] < weights.sum() < _WEIGHT_SUM_RANGE[1]
    return bool(has_unit_sum and weights.min() > _MIN_WEIGHT and explained_fraction > _MIN_EXPLAINED_FRACTION)


def _measure_dissolve(thumbnails: Sequence[Thumbnail], centre: int, radius: int) -> tuple[int, int]:
    """Return the first and last mixed frame near `centre`, from the ramp that best fits the scenes' weights."""
    before = max(centre - 2 * radius, 0)
    after = min(centre + 2 * radius, len(thumbnails) - 1)
    weights = [_unmix(each, thumbnails[before], thumbnails[after])[0] for each in thumbnails[before : after + 1]]
    outgoing, incoming = np.clip(weights, 1e-3, None).T
    # Each candidate's last frame before the dissolve and first frame after it, counted from `before`.
    starts, stops = np.triu_indices(len(weights), 2)
    ramps = ((np.arange(len(weights)) - starts[:, None]) / (stops - starts)[:, None]).clip(0, 1)
    best = np.square(ramps - incoming / (outgoing + incoming)).sum(1).argmin()
    return before + int(starts[best]) + 1, before + int(stops[best]) - 1


def _unmix(thumbnail: Thumbnail, before: Thumbnail, after: Thumbnail) -> tuple[NDArray[np.float64], float]:
    """Return the weights of `before` and `after` in `thumbnail`, and the fraction of its detail that they explain."""
    target, *scenes = map(_extract_detail, _crop_bars(thumbnail, before, after))
    columns = np.zeros((target.size, len(scenes)))
    weights = np.zeros(len(scenes))
    # The fainter scene can be located only once the other has been subtracted, so the first is located again.
    for index in 0, 1, 0:
        remainder = target - (columns[:, 1 - index] * weights[1 - index]).reshape(target.shape)
        columns[:, index] = _shift_onto(scenes[index], remainder.astype(np.float32)).ravel()
        weights = np.linalg.lstsq(columns, target.ravel())[0]
    residual = target.ravel() - columns @ weights
    return weights, 1 - float(residual @ residual) / (float(np.square(target).sum()) + 1e-6)


def _shift_onto(detail: NDArray[np.float32], target: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return `detail`, translated to best match `target`, with zeros where it has no pixels."""
    # Phase correlation would whiten the spectrum, and so follow noise and aliasing more than the scene.
    radius_y, radius_x = (size // 3 for size in target.shape)
    padded = np.pad(detail, [(radius_y, radius_y), (radius_x, radius_x)])
    *_, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(padded, target, cv2.TM_CCORR))
    matrix = np.array([[1.0, 0, radius_x - x], [0, 1, radius_y - y]])
    return np.asarray(cv2.warpAffine(detail, matrix, detail.shape[::-1]), np.float32)


def _crop_bars(*thumbnails: Thumbnail) -> list[Thumbnail]:
    """Return `thumbnails` without the dark bars that they share, whose edges would match across any cut."""
    is_lit = np.max(thumbnails, 0) > _MAX_BAR_CODE
    spans = []
    for axis in 1, 0:
        size = is_lit.shape[1 - axis]
        lit_indices = np.flatnonzero(is_lit.any(axis))
        # The extra pixel is the bar's soft edge.
        depth = min(lit_indices[0], size - 1 - lit_indices[-1], size // 4) + 1 if lit_indices.size else 0
        spans.append(slice(depth, size - depth))
    return [np.ascontiguousarray(thumbnail[*spans]) for thumbnail in thumbnails]


def _align(thumbnail: Thumbnail, target: Thumbnail) -> Thumbnail:
    """Return `thumbnail` warped onto `target`, by a flow too coarse to imitate an unrelated frame's detail."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(1)
    flow = search.calc(target, thumbnail, None)  # type: ignore[call-overload]
    mode = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return np.asarray(cv2.remap(thumbnail, flow, None, mode, borderMode=cv2.BORDER_REPLICATE), np.uint8)


def _extract_detail(thumbnail: Thumbnail) -> NDArray[np.float32]:
    values = thumbnail.astype(np.float32)
    return np.asarray(cv2.GaussianBlur(values, (0, 0), 0.7) - cv2.GaussianBlur(values, (0, 0), 2), np.float32)


def _normalise_contrast(thumbnail: Thumbnail) -> NDArray[np.float32]:
    """Return the detail with its local contrast evened out, so that one burn-in or lamp cannot decide a match."""
    detail = _extract_detail(thumbnail)
    power = cv2.blur(detail * detail, (9, 9))
    return np.asarray(detail / np.sqrt(power + 0.5 * power.mean() + 1e-6), np.float32)


def _correlate(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))
