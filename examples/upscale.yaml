# One graph for a whole show: acutance render examples/upscale.yaml --set shot=plate
version: 1
variables: {shot: plate}
nodes:
  plate: {type: Read, file: "footage/${shot}.####.exr"}
  big:   {type: Upscale, source: plate, scale: 2}
  out:   {type: Write, source: big, file: "out/${shot}.####.exr"}
  half:  {type: Reformat, source: big, scale: 0.5}
  srgb:  {type: Colorspace, source: half, to: display}
  proxy: {type: Write, source: srgb, file: "out/${shot}_proxy.####.jpg"}
