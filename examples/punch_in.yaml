# A punch-in that fills a format, with a review copy: acutance render examples/punch_in.yaml --shots examples/shots.csv
version: 1
variables: {shot: plate}
nodes:
  plate:  {type: Read, file: "footage/${shot}.####.exr"}
  punch:  {type: Crop, source: plate, x: 8, y: 8, width: 32, height: 18, overscan: 16}
  big:    {type: Upscale, source: punch, format: 96x54}
  out:    {type: Write, source: big, file: "out/${shot}_punch.####.exr"}
  review: {type: Write, source: big, file: "out/${shot}_review.####.jpg", ocio_view: default}
