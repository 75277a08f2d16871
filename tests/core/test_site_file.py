import re

import pytest

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Zone
from riverlens.core.site_file import load_site, update_site, write_site

LEAST = '[station]\nid = "a"\n[global_camera]\nurl = "clip.mp4"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **environment):
        (tmp_path / "site.toml").write_bytes(text.encode(encoding))
        return load_site(tmp_path / "site.toml", environment)

    return load


def test_an_id_and_a_video_are_enough_and_paths_start_at_the_file(load, tmp_path):
    site = load(LEAST)
    assert (site.station.data_dir, site.global_camera.url) == (tmp_path / "data", str(tmp_path / "clip.mp4"))
    assert (site.global_camera.pose, site.mqtt, [line.name for line in site.lines]) == (None, None, ["middle"])


def test_a_file_from_notepad_reads_the_same(load):
    assert load(LEAST.replace("\n", "\r\n"), "utf-8-sig") == load(LEAST)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LEAST + "heading = 4", "Did you mean heading_deg?"),
        (LEAST + 'timezone = "UTC"', "Did you mean station.timezone?"),
        (LEAST.replace("global_camera", "globalcamera"), "Did you mean global_camera?"),
        (LEAST + '[[lines]]\nnmae = "x"', "lines[1].nmae. Did you mean name?"),
        (LEAST + "latitude = 114.3", "global_camera.latitude"),
        (LEAST + "height_m = 12,5", "line 5"),
        (LEAST + "height_m = 12,5", "a decimal comma"),
        (LEAST + "height_m =\xa012", "no-break"),
        (LEAST + "heading_deg = 40°", "without its unit"),
        (LEAST + "username = “me”", "curly quotes"),
        (LEAST + r'password = "a\q"', "'single quotes'"),
        (LEAST + "[models]\nint8 = True", "lower case"),
        (LEAST.upper(), "Did you mean station?"),
        (LEAST + "height_m = nan", "global_camera.height_m"),
        (LEAST + '[ais]\nsources = ["udp://localhost"]', "udp://HOST:PORT"),
        (LEAST.replace('"a"', '"a/#"'), "MQTT topics"),
        (LEAST.replace('"a"', '"a"\ntimezone = "Paris"'), "Europe/Paris"),
        ('[global_camera]\nurl = "clip.mp4"', "Add a [station] section"),
    ],
)
def test_a_mistake_is_named(load, text, words):
    with pytest.raises(RiverlensError, match=re.escape(words)):
        load(text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named_as_the_cause(load, encoding):
    with pytest.raises(RiverlensError, match=r"UTF-16.* it as UTF-8"):
        load(LEAST + "# é" * (encoding == "cp1252"), encoding)


@pytest.mark.parametrize(
    "text", [LEAST.replace("clip.mp4", "rstp://admin:hunter2@127.0.0.1/1"), f"{LEAST}password hunter2\n"]
)
def test_a_password_stays_out_of_messages(load, text):
    with pytest.raises(RiverlensError) as error:
        load(text)
    assert "hunter2" not in str(error.value)


def test_secrets_come_from_the_environment_and_create_no_device(load):
    secrets = {"RIVERLENS_LOCAL_CAMERA__PASSWORD": "p@ss/1", "RIVERLENS_DATA": "elsewhere"}
    camera = load(LEAST + '[local_camera]\nonvif = "http://127.0.0.1"\nusername = "me"', **secrets).local_camera
    assert camera.signed("rtsp://127.0.0.1/1") == "rtsp://me:p%40ss%2F1@127.0.0.1/1"
    assert load(LEAST, **secrets).local_camera is None


def test_every_commented_setting_of_a_new_file_is_valid(tmp_path, load):
    write_site(tmp_path / "new.toml", {"station": {"id": "a"}, "global_camera": {"url": 'odd "name".mp4'}})
    site = load(re.sub(r"^# (?=\[|\w+ = )", "", (tmp_path / "new.toml").read_text(), flags=re.MULTILINE))
    assert site.global_camera.url.endswith('odd "name".mp4')
    assert (site.lines[0].name, site.local_camera.max_zoom, site.global_camera.pose.height_m) == ("bridge", 40, 12)


def test_the_pages_password_comes_from_the_environment_alone(load):
    assert load(LEAST, RIVERLENS_WEB__PASSWORD="12345678").web.password.get_secret_value() == "12345678"


@pytest.mark.parametrize(("listen", "address"), [("[::1]:80", ("::1", 80)), ("off", None), ("a.b:0", ("a.b", 0))])
def test_the_pages_address_is_read(load, listen, address):
    assert load(LEAST, RIVERLENS_WEB__LISTEN=listen).web.address == address


CORNERS = [[0.0, 0.0], [1.0, 0.0], [1.0, 0.5]]
HOMES, LOCK = ({"kind": kind, "points": CORNERS} for kind in ("no_look", "lock"))
ZONED = f"""{LEAST}
# The far bank.
[[zones]]
kind = "no_look"
points = {CORNERS}

# The chamber.
[[zones]]
kind = "lock"  # since May
points = {CORNERS}

# The receiver.
[ais]
sources = []"""


@pytest.mark.parametrize("text", [ZONED, f'zones = [{{kind = "lock", points = {CORNERS}}}]\n{LEAST}# End.', LEAST])
@pytest.mark.parametrize("zones", [[], [LOCK], [HOMES | {"name": 'a"\n[b]'}, LOCK], [HOMES, LOCK, HOMES]])
def test_zones_are_replaced_and_every_line_of_comment_stays(load, tmp_path, text, zones):
    load(text)
    update_site(path := tmp_path / "site.toml", "global_camera", {"water": CORNERS}, zones)
    site, after = load_site(path, {}), path.read_text()
    assert sorted(map(repr, site.zones)) == sorted(repr(Zone(**zone)) for zone in zones)
    assert all(line in after for line in text.splitlines() if line.startswith("#"))
    assert ("# since May" in after) == (text == ZONED and LOCK in zones)
    assert "[global_camera]\nwater = " in after


def test_a_comment_in_another_section_is_not_taken_for_a_new_keys_line(load, tmp_path):
    load(LEAST + (other := '[local_camera]\nonvif = "http://127.0.0.1"\n# height_m = 4\n'))
    update_site(path := tmp_path / "site.toml", "global_camera", {"height_m": 3.0, "roll_deg": 1.0})
    assert load_site(path, {}).global_camera.height_m == 3 and path.read_text().endswith(other)


def test_a_full_disk_leaves_the_file_whole_and_no_draft(load, tmp_path, monkeypatch):
    def fail(handle):
        raise OSError(28, "No space left on device")

    load(LEAST)
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(RiverlensError, match="unchanged: No space"):
        update_site(tmp_path / "site.toml", "global_camera", {"height_m": 3.0})
    assert [path.read_text() for path in tmp_path.iterdir()] == [LEAST]
