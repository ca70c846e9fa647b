# A scan doubled with its dots and without, a map of any moire, and a new, coarser screen.
version: 1
nodes:
  scan:    {type: Read, file: footage/scan.png}
  dots:    {type: Halftone, source: scan}
  smooth:  {type: Halftone, source: scan, descreen: true}
  meter:   {type: MoireMeter, source: dots}
  poster:  {type: Screen, source: smooth, period: 9, shape: round}
  out1:    {type: Write, source: dots, file: out/scan_dots.png}
  out2:    {type: Write, source: smooth, file: out/scan_smooth.png}
  out3:    {type: Write, source: meter, file: out/scan_moire.png}
  out4:    {type: Write, source: poster, file: out/scan_poster.png}
