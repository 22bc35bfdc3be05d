import json

from hypothesis import given
from hypothesis import strategies as st

from mogao.sources.iiif_presentation import iter_images, iter_members

MANIFEST_URL = "http://h/manifest"
IIIF_KEYS = "id @id type items body motivation service label value sequences canvases images resource metadata next"
ARBITRARY_JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["painting", "Manifest", "http://h/a", ""]),
    lambda values: (
        st.lists(values, max_size=3) | st.dictionaries(st.sampled_from(IIIF_KEYS.split()), values, max_size=5)
    ),
)


def build_version_2_manifest(*resources, **fields):
    canvases = [{"images": [{"resource": resource}]} for resource in resources]
    return {"@type": "sc:Manifest", "sequences": [{"canvases": canvases}], **fields}


def list_provenances(manifest):
    return [image.provenance for image in iter_images(manifest, MANIFEST_URL)]


def test_version_2_manifest_gives_full_size_urls_and_metadata():
    level_2_service = {"@id": "http://h/a/", "profile": "http://iiif.io/api/image/2/level2.json"}
    level_0_service = {"@id": "http://h/b", "profile": "http://iiif.io/api/image/2/level0.json"}
    version_1_service = {"@id": "http://h/c", "@context": "http://iiif.io/api/image/1/context.json"}
    manifest = build_version_2_manifest(
        {"@id": "http://h/small.jpg", "service": level_2_service},
        {"@id": "http://h/b.jpg", "service": level_0_service},
        {"service": [version_1_service]},
        {"@type": "oa:Choice", "default": {"@id": "http://h/d.jpg"}, "item": [{"@id": "http://h/x-ray.jpg"}]},
        label=[{"@value": "<i>Cave</i> 17 &amp; 16"}],
        license="CC0",
        attribution="A museum",
        metadata=[{"label": "Shelfmark", "value": "P. 4518"}],
    )
    images = list_provenances(manifest)
    expected_paths = ["a/full/full/0/default.jpg", "b.jpg", "c/full/full/0/native.jpg", "d.jpg"]
    assert [image.origin for image in images] == [f"http://h/{path}" for path in expected_paths]
    metadata = {(image.title, image.licence, image.credit, image.object_number) for image in images}
    assert metadata == {("Cave 17 & 16", "CC0", "A museum", "P. 4518")}


def test_version_3_manifest_gives_the_first_painting_choice_with_the_canvas_rights():
    service = {"id": "http://h/a", "type": "ImageService3", "profile": "level1"}
    choices = [{"id": "http://h/a.jpg", "service": [service]}, {"id": "http://h/x-ray.jpg"}]
    annotations = [
        {"motivation": "painting", "body": {"type": "Choice", "items": choices}},
        {"motivation": "commenting", "body": {"id": "http://h/note.jpg"}},
    ]
    manifest = {
        "type": "Manifest",
        "label": {"zh": ["飞天"], "en": ["Apsaras"]},
        "rights": "manifest rights",
        "items": [{"rights": "canvas rights", "items": [{"items": annotations}]}, {"items": []}],
    }
    [image] = list_provenances(manifest)
    assert image.origin == "http://h/a/full/max/0/default.jpg"
    assert (image.title, image.licence, image.object_number) == ("Apsaras", "canvas rights", MANIFEST_URL)


@given(ARBITRARY_JSON, ARBITRARY_JSON)
def test_malformed_fields_do_not_hide_a_valid_image(malformed, label):
    valid_resource = {"@id": "http://h/a.jpg"}
    manifest = build_version_2_manifest(valid_resource, malformed, label=label, metadata=malformed, items=malformed)
    first_image = list_provenances(manifest)[0]
    assert json.loads(first_image.model_dump_json())["origin"] == "http://h/a.jpg"
    assert all(isinstance(member.url, str) for member in iter_members(manifest))
