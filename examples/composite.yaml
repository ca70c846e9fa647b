# A sharp element over a soft background: each gets its own kernel, and the kernels are saved.
version: 1
nodes:
  plate:   {type: Read, file: footage/composite.####.exr}
  element: {type: Read, file: footage/element.####.exr}
  matte:   {type: Matte, source: element, channel: A}
  kernels: {type: EstimateKernel, source: plate, mattes: {element: matte}, file: out/composite.yaml}
  big:     {type: Upscale, source: plate, estimate: kernels, mattes: {element: matte}}
  out:     {type: Write, source: big, file: out/composite.####.exr}
