from pathlib import Path

from mogao.storage.name_matching import find_stem_matches

ROOT = Path("masks")


def test_names_are_matched_missing_or_ambiguous():
    files = [
        ROOT / name for name in ("north/Wall.PNG", "south/wall.png", "cafe\u0301.tif", "two.png", "two.tif", "x.png")
    ]
    matches = find_stem_matches(["north/wall", "caf\u00e9", "two", "absent", "a/x", "b/x"], files, ROOT)
    assert matches.files == {"north/wall": files[0], "caf\u00e9": files[2]}
    assert matches.missing == ["absent", "a/x", "b/x"]
    assert matches.ambiguous == {"two": ["two.png", "two.tif"]}
