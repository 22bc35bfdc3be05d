murals:
  - kind: commons
    categories: [Mogao Caves, Yulin Caves, Kizil Caves, Dunhuang paintings, Buddhist murals in China, Yongle Palace]
    required: false  # a source that fails is reported, and the others go on
  - kind: met
    search: {departmentId: 6, q: wall painting}
    culture: &china [China, Chinese, Central Asia, Xinjiang, Dunhuang]
    medium: &wall [wall painting, mural, fresco, plaster]
    required: false
  - kind: cleveland
    search: {q: wall painting}
    culture: *china
    medium: *wall
    required: false
  - kind: artic
    search: {place_of_origin: China, medium_display: fresco mural wall}
    culture: *china
    medium: *wall
    required: false
  - kind: smithsonian
    search: unit_code:NMAA AND ("wall painting" OR Kizil OR Dunhuang) AND online_media_type:Images
    culture: *china
    medium: *wall
    required: false
silk:
  - kind: met
    search: {departmentId: 6, geoLocation: China, medium: Textiles, q: silk}
    culture: *china
    medium: [silk]
    exclude: &not-woven [painting, ink, scroll, album, calligraphy, paper]
    required: false
  - kind: cleveland
    search: {q: silk, department: Textiles}
    culture: *china
    medium: [silk]
    exclude: *not-woven
    required: false
  - kind: cleveland
    search: {q: silk, department: Chinese Art}
    culture: *china
    medium: [silk]
    exclude: *not-woven
    required: false
  - kind: artic
    search: {place_of_origin: China, medium_display: silk}
    culture: *china
    medium: [silk]
    exclude: *not-woven
    required: false
  - kind: smithsonian
    search: silk AND place:China AND online_media_type:Images AND media_usage:CC0
    culture: *china
    medium: [silk]
    exclude: *not-woven
    required: false
  - kind: commons
    categories: [Textiles of China, Kesi, Chinese embroidery]
    required: false
