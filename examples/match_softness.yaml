# Soften a CG element to match the plate that it goes over.
version: 1
nodes:
  plate:   {type: Read, file: footage/plate.####.exr}
  element: {type: Read, file: footage/element.####.exr}
  lens:    {type: EstimateKernel, source: plate}
  soft:    {type: Degrade, source: element, estimate: lens}
  comp:    {type: Merge, background: plate, foreground: soft}
  out:     {type: Write, source: comp, file: out/matched.####.exr}
