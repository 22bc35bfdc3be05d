# Every key is explained in mogao's docs/params.md. After a change, `mogao run` rebuilds what depends on it.

collections:  # each is a list of sources; docs/sources.md has the kinds
  murals:
    - {kind: demo, style: mural, count: 24}
  silk:
    - {kind: demo, style: silk, count: 24}
catalog:
  max_megapixels: 4000  # a larger image is rejected
dedupe:
  min_correlation: 0.6  # of fine detail, for two patches to count as the same surface
split:  # a fraction of the tiles, or an integer tile count
  validation: 0.1
  test: 0.2
  seed: 0
tiles:
  scale: 1.0  # at most 1: tiles are never enlarged
  stride: 256  # px
  cap: 64  # tiles per image
lines:
  extractor: strokes  # or ink, canny, dexined, FILE.py:FUNCTION
masks:  # the types that every run is scored on
  irregular: {per_bin: 24}
  square: {per_bin: 24}
  cracks: {per_bin: 24}
shards:
  rows: 1024  # a split of more tiles is spread over several files
train:  # every run starts from these, and may override any of them
  steps: 160
  batch: 4
  crop: 64  # px
  width: 0.25  # 1 is the published size
  masks: {irregular: 0.9, square: 0.1}  # each sample gets a new mask from this mixture
  backbone: none  # for perceptual losses: published, vgg16, vgg19, or none to leave them out
  losses: {}  # weights that differ from the model's defaults
  validations: 5
  validation_tiles: 8
  seed: 0
  device: auto
runs:  # blind sees nothing from under the hole; oracle gets the intact image's lines
  telea: {model: telea}
  smooth: {model: smooth}
  repeat: {model: repeat}
  loom: {model: loom, track: blind, extractor: ink}
  stma: {model: stma, track: blind}
  stma-oracle: {model: stma, track: oracle}
evaluate:
  samples_per_bin: 8
  perceptual: false  # LPIPS, FID and KID, which need downloads
  device: auto
report:
  title: mogao demo
schedules:  # cron, for `mogao serve`; null leaves a flow to be started manually
  refresh: "0 3 * * 1"
  dataset: null
  train: null
  timezone: UTC
