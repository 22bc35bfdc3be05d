"""Line extractors, found by file name. Each file defines a function `extract`."""
