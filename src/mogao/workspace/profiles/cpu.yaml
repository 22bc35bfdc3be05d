# Real work on a laptop: about an hour of training a collection on two cores.
split.validation: 0.05
split.test: 0.1
masks.irregular.per_bin: 200
masks.square.per_bin: 200
masks.cracks.per_bin: 200
masks.tears.per_bin: 200
train.steps: 2400
train.batch: 4
train.crop: 64
train.width: 0.5
train.backbone: vgg16
train.validations: 10
train.validation_tiles: 24
train.masks: {irregular: 0.75, square: 0.05, cracks: 0.04, tears: 0.04, flaking: 0.04, scratches: 0.04, insect-holes: 0.04}
runs.loom: {model: loom, extractor: ink, width: 1, crop: 256, batch: 1, steps: 8000}
runs.loom-oracle: {model: loom, track: oracle, width: 1, crop: 256, batch: 1}
evaluate.samples_per_bin: 24
evaluate.perceptual: true
evaluate.examples: 24
report.title: Restoring murals and silk
