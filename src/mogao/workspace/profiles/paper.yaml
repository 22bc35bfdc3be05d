# Every model and ablation at published size, each for the mural paper's 200,000 samples. It needs GPUs.
split.validation: 20
split.test: 50
lines.extractor: dexined
masks.irregular.per_bin: 1000
masks.square.per_bin: 1000
masks.cracks.per_bin: 100
masks.flaking.per_bin: 100
masks.fallen-plaster.per_bin: 100
masks.mud-stains.per_bin: 100
masks.mould.per_bin: 100
masks.scratches.per_bin: 100
masks.faded-patches.per_bin: 100
masks.tears.per_bin: 100
masks.insect-holes.per_bin: 100
masks.fold-wear.per_bin: 100
masks.frayed-edges.per_bin: 100
train.steps: 100000
train.batch: 2
train.crop: 256
train.width: 1.0
train.backbone: published
train.masks: {irregular: 1.0}
train.validations: 50
train.validation_tiles: 20
runs:
  telea: {model: telea}
  smooth: {model: smooth}
  repeat: {model: repeat}
  loom: {model: loom, extractor: ink}
  stma: {model: stma}
  muralnet: {model: muralnet}
  edgeconnect: {model: edgeconnect}
  ctsdg: {model: ctsdg}
  aotgan: {model: aotgan}
  mat: {model: mat}
  lama: {model: lama}
  lisk: {model: lisk}
  medfe: {model: medfe}
  madf: {model: madf}
  context-encoder: {model: context-encoder}
  loom-oracle: {model: loom, track: oracle}
  stma-oracle: {model: stma, track: oracle}
  muralnet-oracle: {model: muralnet, track: oracle}
  edgeconnect-oracle: {model: edgeconnect, track: oracle}
  stma-no-block: {model: stma-no-block, track: oracle}
  stma-msda-only: {model: stma-msda-only, track: oracle}
  stma-swin-only: {model: stma-swin-only, track: oracle}
  stma-no-histogram-loss: {model: stma-no-histogram-loss, track: oracle}
  stma-no-mask-loss: {model: stma-no-mask-loss, track: oracle}
evaluate.samples_per_bin: 1000
evaluate.perceptual: true
evaluate.examples: 50
report.title: Restoring murals and silk
