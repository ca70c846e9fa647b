# An Acutance shot file. Sigmas are in pixels of the doubled picture; raise them to sharpen more.
# The first sigma lies along the angle, in degrees clockwise. The base is impulse, disk, bicubic or lanczos.
version: 1
regions:
  background:
    base: impulse
    sigmas: [1.11, 1.1]
    angle: 131.0
    noise: 0.00187
    confidence: 0.8
exposure: 0.0
measured_from:
  plate: plate.exr
  frames: [1]
  linear: false
  local: false
  fingerprint: 50125906c92d87cd
