# An Acutance shot file. Sigmas are in pixels of the doubled picture; raise them to sharpen more.
# The first sigma lies along the angle, in degrees clockwise. The base is impulse, disk, bicubic or lanczos.
# `sharpen` and `radius` are a camera's unsharp mask, which is taken off. `blurred_in` is light or curve.
version: 2
regions:
  background:
    base: disk
    sigmas: [1.48, 1.36]
    angle: 23.0
    noise: 0.0008
    confidence: 0.84
blurred_in: light
exposure: 0.26
peak: 0.833984
measured_from:
  plate: plate.exr
  frames: [1]
  linear: true
  local: false
  fingerprint: 5a3015fcffcaa3d2
