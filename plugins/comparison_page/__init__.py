"""The self-contained HTML page of `acutance compare`."""
