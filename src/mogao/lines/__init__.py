"""Line drawings and the conditioning of models. A line is 1 in arrays, and dark on white in files."""
