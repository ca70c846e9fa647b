"""The behaviour that OpenFX specifies, and that other hosts are documented to have, in the mock host."""

import numpy as np
import pytest
from ofx_host import OUT_OF_MEMORY, UNKNOWN
from support import draw_disc, make_plate

from acutance.plugins import doctor

pytestmark = pytest.mark.slow

MOTION_PLANES = [f"uk.co.thefoundry.OfxImagePlane{direction}MotionVector" for direction in ("Forward", "Back")]


def create_connected_node(host, name="Upscale", size=32, **values):
    node = host.create(name, **values)
    node.connect("Source", make_plate(size))
    return node


@pytest.mark.parametrize(("status", "expected_text"), [(OUT_OF_MEMORY, "out of memory"), (UNKNOWN, "status 3")])
def test_fetch_error_fails_render(host, status, expected_text):
    node = create_connected_node(host)
    node.clips["Source"].fetch_status = status
    assert node.render() is None
    assert expected_text in node.message


@pytest.mark.parametrize(("product", "reason"), [("Nuke", "PluginEdited"), ("MLT", "UserEdited")])
def test_project_load_preserves_drawn_over(switch_host, product, reason):
    node = create_connected_node(switch_host(product))
    node.connect("Matte1", draw_disc(32, 9)).properties["OfxImageEffectPropFrameRange"] = [-(2.0**31), 2.0**31]
    node.send_action("OfxActionInstanceChanged", OfxPropName="Matte1", OfxPropChangeReason=f"OfxChange{reason}")
    assert node.get_value("matte1DrawnOver") == "plate"


def test_project_load_does_not_replay_last_button(host):
    node = create_connected_node(host, backgroundSigma1=2.0, pressedValues='{"backgroundSigma1": 1.0}')
    node.notify_plugin_edit("pressedValues")
    assert node.get_value("backgroundSigma1") == 2


def test_descriptions_have_ranges_increments_and_safe_labels(switch_host):
    nuke = switch_host("Nuke")
    for identifier in nuke.plugins:
        node = nuke.create(identifier.rpartition(".")[2])
        assert node["OfxPropLongLabel"].isidentifier()
        for parameter in node.parameters.values():
            assert parameter["OfxPropLongLabel"] == parameter["OfxPropLabel"]
            assert not set("<&") & set(parameter["OfxPropLabel"] + parameter["OfxParamPropHint"])
            if parameter["OfxParamPropType"] == "OfxParamTypeDouble":
                span = parameter["OfxParamPropDisplayMax"] - parameter["OfxParamPropDisplayMin"]
                assert span / 1000 <= parameter["OfxParamPropIncrement"] <= span / 100
    assert (
        "OfxImageComponentRGBA"
        in nuke.create("Upscale").clips["Matte1"].properties["OfxImageEffectPropSupportedComponents"]
    )


def test_nuke_keeps_analysis_updates_status_and_renders_despite_warning(host, switch_host):
    def analyse_with_small_matte(each_host):
        node = create_connected_node(each_host, size=96, matte1Name="ring")
        node.connect("Matte1", draw_disc(96, 2))
        node.press("analyse")
        return node

    expected = analyse_with_small_matte(host).render()
    node = analyse_with_small_matte(switch_host("Nuke"))
    assert not set("[]$\\") & set(node.get_value("analysis"))
    assert "too small" in node.get_value("status")
    assert node.is_visible("matte1Sigma1")
    for _ in range(2):
        assert np.array_equal(node.render(), expected)


def test_nuke_gets_component_names_and_integer_times(switch_host):
    node = create_connected_node(switch_host("Nuke"))
    for plane in MOTION_PLANES:
        node.add_plane(plane, np.ones((32, 32, 4), np.float32))
    components = node.query_action("uk.co.thefoundry.OfxImageEffectActionGetClipComponents")
    expected = ["OfxImageComponentRGBA", "uk.co.thefoundry.OfxImageComponentMotionVectors"]
    assert [components[f"uk.co.thefoundry.OfxNeededComp_{clip}"] for clip in ("Source", "Output")] == [expected] * 2
    assert node.render(plane=MOTION_PLANES[1])[..., :2] == pytest.approx(2)
    assert np.array_equal(node.render(1.25), node.render(1))


@pytest.mark.parametrize(("name", "values"), [("Upscale", {"sharpness": 2.0}), ("Deblur", {"kernel": "defocus:2"})])
def test_resolve_ignores_clips_without_images(host, switch_host, name, values):
    framing = {"framing": "same size"} if name == "Upscale" else {}
    expected = create_connected_node(host, name, **values, **framing).render()
    assert np.array_equal(create_connected_node(switch_host("Resolve"), name, **values).render(), expected)


def test_resolve_analyses_only_images_that_match_a_render(switch_host):
    node = switch_host("Resolve", OfxPropVersion=20).create("Upscale")
    node.connect("Source", make_plate(64) * 0.77)
    node.press("analyse")
    assert "view this frame" in node.message and not node.get_value("analysis")
    node.render()
    node.press("analyse")
    assert node.get_value("status").startswith("Analysed")


def test_rejected_persistent_message_becomes_one_dialog(switch_host):
    node = create_connected_node(switch_host("Resolve", OfxPropVersion=20), "Degrade", kernel="blurry:2")
    assert [node.render(), node.render()] == [None, None]
    assert "blurry" in node.message and node.dialog_count == 1


def test_doctor_reports_host_session_and_accepts_absent_plugin(switch_host, acutance, here, monkeypatch):
    create_connected_node(switch_host("Nuke"), "Degrade", kernel="smeary:2").render()
    monkeypatch.setattr(doctor, "_check_worker", lambda: "skipped")
    output = acutance("doctor", "--plugins", here)
    assert "bundle: not installed" in output and "acutance plugin install" in output
    report = output.partition("host  uk.co.thefoundry.nuke")[2]
    assert all(text in report for text in ("SupportsMultiResolution: 1", "Degrade: render of Source", "'smeary"))
