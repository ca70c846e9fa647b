"""The interfaces: the command line, the array API, OpenFX, Natron and farms."""
