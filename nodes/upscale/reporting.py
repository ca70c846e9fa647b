"""Readable summaries of an analysis, for a host's status and for the command line."""

from acutance.core.blind.estimation.summary import describe_region
from acutance.core.blind.frame_analysis import FrameAnalysis
from acutance.core.blind.shot import Region, Shot


def describe_shot_position(shot_file: Shot, index: int) -> str:
    """Describe the shot at `index` of the edit `shot_file`, as in "Shot 2 of 5, frames 25-48"."""
    frames = shot_file.shots[index].frames
    return f"Shot {index + 1} of {len(shot_file.shots)}, frames {frames.start}-{frames[-1]}"


def describe_keyframes(region: Region) -> str:
    """Return a phrase that says that `region` is tracked, or an empty string."""
    return f"; tracked with {len(region.keyframes)} keyframes" if region.keyframes else ""


def summarise_shot(text: str, frame: int | None = None) -> str:
    """Return one line for each region of the shot file `text`, with its measurements and their confidence.

    For an edit they are those of the shot at `frame`, or else of the longest, which a first line names.
    """
    shot = shot_file = Shot.from_text(text, "the analysis")
    lines = []
    if shot_file.shots:
        first_frames = [each.first_frame for each in shot_file.shots]
        longest = max(shot_file.shots, key=lambda each: len(each.frames))
        visible = longest if frame is None else FrameAnalysis.from_shot_file(shot_file, frame).shot
        index = first_frames.index(visible.first_frame)
        shot = shot_file.shots[index]
        lines.append(describe_shot_position(shot_file, index) + ":")
    for name, region in shot.regions.items():
        prefix = f"{name}: " if len(shot.regions) > 1 else ""
        confidence = f" ({region.confidence:.0%} sure)" if region.confidence and not region.note else ""
        lines.append(prefix + describe_region(shot, name) + describe_keyframes(region) + confidence)
    return "\n".join(lines)
