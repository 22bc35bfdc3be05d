"""The inpainting models, and the layers and losses that they share.

Feature maps are (batch, channels, height, width) tensors in channels-last memory format. Images are RGB in [0, 1]
unless a name says "signed", which means [−1, 1]. A mask is (batch, 1, height, width), and 1 is the hole.

The attribute names of modules are state_dict keys, and checkpoints index parameters by their order. Changing either
makes stored runs unreadable.
"""
