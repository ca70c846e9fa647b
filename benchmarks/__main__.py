"""Acutance's benchmarks. `python benchmarks` runs them all; name some to run only those."""

import argparse
import sys
import tempfile
from pathlib import Path

# The benchmarks reuse the tests' OpenFX host, images and baseline resize, and the examples' renderer.
sys.path += [str(Path(__file__).parents[1] / directory) for directory in ("tests", "examples")]

import cameras
import clipart
import comparison
import compressed
import deblur
import edits
import fidelity
import finishing
import grain
import halftone
import inputs
import interfaces
import interlace
import movies
import renders
import speed
import tables
import validation
import viewer

BENCHMARKS = {
    "fidelity": fidelity.score_kernel_families,
    "clips": fidelity.score_neighbour_counts,
    "validation": validation.score_stills,
    "validation-clips": validation.score_clips,
    "validation-cameras": validation.score_real_cameras,
    "tables": tables.score_tables,
    "cameras": cameras.score_cameras,
    "renders": renders.score_layers,
    "deblur": deblur.score_blurs,
    "compressed": compressed.score_codecs,
    "keys": compressed.score_keys,
    "denoise": grain.score_denoisers,
    "grain": grain.score_measurement,
    "estimators": fidelity.score_estimators,
    "regions": fidelity.score_regions,
    "finishing": finishing.run_ablation,
    "clipart": clipart.score_fidelity,
    "stages": clipart.score_stages,
    "prints": halftone.score_prints,
    "scans": halftone.score_real_scans,
    "moire": halftone.score_moire,
    "interfaces": interfaces.time_every_node,
    "regions-time": speed.time_regions,
    "deblur-time": deblur.time_hd_frame,
    "denoise-time": grain.time_hd_frame,
    "neighbours-time": speed.time_neighbours,
    "edits-time": edits.time_edits,
    "compare-time": comparison.time_hd_edit,
    "forecasts": comparison.score_forecasts,
    "viewer": viewer.measure_latencies,
    "artwork-time": speed.time_artwork,
    "memory": speed.measure_memory,
    "movies-time": movies.time_codecs,
    "movies-quality": movies.score_codecs,
    "movies-memory": movies.measure_memory,
    "interlace": interlace.count_errors,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument(
    "--pictures", dest="image_directory", type=Path, help="a directory of sharp photographs; by default scikit-image's"
)
parser.add_argument(
    "--drawings",
    dest="drawing_directory",
    type=Path,
    help="for clipart and stages: a directory of SVGs; by default generated ones",
)
parser.add_argument(
    "--weights", type=Path, help="for validation, prints and moire: weights instead of the shipped ones"
)
parser.add_argument(
    "--clips",
    dest="clip_directory",
    type=Path,
    help="for validation: a directory with a subdirectory of frames for each clip",
)
parser.add_argument(
    "--datasets",
    dest="dataset_directory",
    type=Path,
    help="for tables and validation-cameras: a directory that holds DIV2KRK and Vid4, or City100",
)
parser.add_argument("--tables", nargs="+", choices=tables.TABLES, default=tables.TABLES, help="for tables: only these")
parser.add_argument("--nodes", nargs="+", choices=interfaces.NODE_NAMES, help="for interfaces: time only these")
parser.add_argument("--sizes", nargs="+", choices=inputs.SHOT_SIZES, help="for interfaces: use only these inputs")
parser.add_argument(
    "--ways",
    dest="interfaces",
    nargs="+",
    choices=interfaces.INTERFACE_NAMES,
    default=interfaces.INTERFACE_NAMES,
    help="for interfaces: time only these interfaces and baselines",
)
options = parser.parse_args()
if unknown_names := set(options.names) - set(BENCHMARKS):
    parser.error(f"unknown benchmark: {', '.join(sorted(unknown_names))}")
for name in options.names or BENCHMARKS:
    print(f"\n## {name}", flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        options.temporary_directory = Path(temporary_directory)
        BENCHMARKS[name](options)
