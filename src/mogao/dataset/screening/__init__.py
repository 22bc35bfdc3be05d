"""Reading raw images, segmenting their background, and placing and screening their candidate tiles."""
