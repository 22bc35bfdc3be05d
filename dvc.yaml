# The whole graph. The first stage validates params.yaml and rewrites each stage's fingerprint on every run: code.json
# hashes the script and the code of mogao that it imports, and inputs.json the user's code and the external files.
# `foreach` and `matrix` go over the keys of the mappings in params.yaml.
stages:
  fingerprint:
    cmd: python stages/fingerprint.py
    always_changed: true
    outs:
      - data/fingerprint: {cache: false}

  crawl:
    foreach: ${collections}
    do:
      cmd: python stages/crawl.py ${key}
      deps:
        - data/fingerprint/crawl/${key}/code.json
        - data/fingerprint/crawl/${key}/inputs.json
      params:
        - collections.${key}
      outs:
        - data/crawl/${key}

  catalog:
    foreach: ${collections}
    do:
      cmd: python stages/catalog.py ${key}
      deps:
        - data/fingerprint/catalog/code.json
        - data/fingerprint/catalog/inputs.json
        - data/crawl/${key}
      params: [catalog, tiles.scale, tiles.stride]
      outs:
        - data/catalog/${key}

  dedupe:
    cmd: python stages/dedupe.py
    deps:
      - data/fingerprint/dedupe/code.json
      - data/fingerprint/dedupe/inputs.json
      - data/crawl
      - data/catalog
    params: [dedupe]
    outs: [data/dedupe]

  split:
    cmd: python stages/split.py
    deps:
      - data/fingerprint/split/code.json
      - data/fingerprint/split/inputs.json
      - data/catalog
      - data/dedupe
    params: [split, tiles.cap]
    outs: [data/split]

  tiles:
    foreach: ${collections}
    do:
      cmd: python stages/tiles.py ${key}
      deps:
        - data/fingerprint/tiles/code.json
        - data/fingerprint/tiles/inputs.json
        - data/catalog/${key}/pictures.jsonl
        - data/split/${key}/placements.jsonl
      outs:
        - data/tiles/${key}.jsonl

  lines:
    foreach: ${collections}
    do:
      cmd: python stages/lines.py ${key}
      deps:
        - data/fingerprint/lines/code.json
        - data/fingerprint/lines/inputs.json
        - data/crawl/${key}
        - data/catalog/${key}/pictures.jsonl
        - data/tiles/${key}.jsonl
      params: [lines]
      outs:
        - data/lines/${key}.parquet

  masks:
    foreach: ${masks}
    do:
      cmd: python stages/masks.py ${key}
      deps:
        - data/fingerprint/masks/${key}/code.json
        - data/fingerprint/masks/${key}/inputs.json
      params:
        - masks.${key}
      outs:
        - data/masks/${key}.parquet

  shards:
    foreach: ${collections}
    do:
      cmd: python stages/shards.py ${key}
      deps:
        - data/fingerprint/shards/code.json
        - data/fingerprint/shards/inputs.json
        - data/crawl/${key}
        - data/split/${key}/summary.json
        - data/tiles/${key}.jsonl
        - data/lines/${key}.parquet
      params: [shards, lines]
      outs:
        - data/shards/${key}
        - data/shards/${key}.md

  train:
    matrix:
      collection: ${collections}
      run: ${runs}
    cmd: python stages/train.py ${item.collection} ${item.run}
    deps:
      - data/fingerprint/train/${item.run}/code.json
      - data/fingerprint/train/${item.run}/inputs.json
      - data/shards/${item.collection}
    params:
      - train
      - runs.${item.run}
    outs:
      - models/${item.collection}/${item.run}
    metrics:
      - data/train/${item.collection}/${item.run}.json

  evaluate:  # each mask type's scores are cached within it; a stage per type would make hundreds, and DVC slow
    matrix:
      collection: ${collections}
      run: ${runs}
    cmd: python stages/evaluate.py ${item.collection} ${item.run}
    deps:
      - data/fingerprint/evaluate/${item.run}/code.json
      - data/fingerprint/evaluate/${item.run}/inputs.json
      - data/split
      - data/shards/${item.collection}
      - data/masks
      - models/${item.collection}/${item.run}
    params: [evaluate]
    outs:
      - data/evaluate/${item.collection}/${item.run}
    metrics:
      - data/evaluate/${item.collection}/${item.run}.json

  report:
    cmd: python stages/report.py
    deps:
      - data/fingerprint/report/code.json
      - data/fingerprint/report/inputs.json
      - data/split
      - data/shards
      - data/masks
      - data/evaluate
      - models
    params: [report]
    outs: [reports]

plots:
  - reports/validation.csv:
      template: stages/plot.json
      title: Validation PSNR while training
      x: step
      y: psnr
  - reports/scores.csv:
      template: stages/plot.json
      title: Test PSNR by mask ratio
      x: bin
      y: psnr
