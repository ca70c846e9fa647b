# A CG render made at half size. Its passes still rebuild the beauty, and its alpha and Cryptomatte get sharp edges.
version: 1
nodes:
  render: {type: Read, file: footage/render.exr}
  big:    {type: Upscale, source: render}
  out:    {type: Write, source: big, file: out/render.exr}
