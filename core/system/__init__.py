"""Process and platform utilities: atomic writes, paths, threads, devices and progress."""
