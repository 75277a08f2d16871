"""The hub removes images beyond its quota, the least important first, and nothing else."""

from riverlens.hub.config import load_hub
from riverlens.hub.image_quota import enforce_image_quota
from riverlens.hub.lead import Lead
from tests.hub.rig import Rig
from tests.hub.script import HOUR, JPEG, Script, deliver

FERRY = 226000001


def list_passages_with_images(connection):
    return {passage for (passage,) in connection.execute("SELECT passage FROM sightings WHERE jpeg NOTNULL")}


def test_images_go_by_priority_and_then_oldest_first_and_records_and_vectors_stay(connection):
    station = Script("a")
    only_image_of_a_ship = station.passes(3, 0, FERRY + 1)
    mismatch = station.passes(1, HOUR, FERRY, flags=["appearance_mismatch"])
    silent = station.passes(2, 2 * HOUR)
    oldest, older, latest = (station.passes(1, hour * HOUR, FERRY) for hour in (3, 4, 5))
    deliver(connection, station.sent)
    count_query = "SELECT (SELECT count(*) FROM vectors), (SELECT count(*) FROM gallery), count(*) FROM passages"
    counts = connection.execute(count_query).fetchone()
    removal_order = [oldest, older, silent, mismatch, only_image_of_a_ship, latest]
    assert enforce_image_quota(connection, 6 * len(JPEG)) == 0
    for removed_count in range(1, 7):
        assert enforce_image_quota(connection, (6.5 - removed_count) * len(JPEG)) == 1
        assert list_passages_with_images(connection) == set(removal_order[removed_count:])
    deliver(connection, station.sent)
    assert not list_passages_with_images(connection)
    assert connection.execute(count_query).fetchone() == counts


def test_a_running_hub_enforces_the_quota_of_its_file(connection, database_url, tmp_path):
    station = Script("a")
    for hour in range(5):
        station.passes(1, hour * HOUR, FERRY)
    deliver(connection, station.sent)
    with Rig(tmp_path, database_url) as rig:
        rig.file.write_text(rig.file.read_text().replace("[hub]", f"[hub]\nimage_quota_gb = {2.5 * len(JPEG) / 1e9}"))
        with Lead(load_hub(rig.file)):
            rig.wait_for("SELECT count(jpeg) FROM sightings", 2)
