# An Acutance shot file. Sigmas are in pixels of the doubled picture; raise them to sharpen more.
# The first sigma lies along the angle, in degrees clockwise. The base is impulse, disk, bicubic or lanczos.
version: 1
regions:
  background:
    base: disk
    sigmas: [1.49, 1.32]
    angle: 175.0
    noise: 0.0008
    confidence: 0.98
exposure: 0.26
measured_from:
  plate: plate.exr
  frames: [1]
  linear: true
  local: false
  fingerprint: 50125906c92d87cd
