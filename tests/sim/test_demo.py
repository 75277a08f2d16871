from riverlens.sim.score import score
from tests.scene import event, river_of
from tests.servers import refusal


def test_the_demo_will_not_take_a_folder_of_other_files(tmp_path):
    (tmp_path / "data").mkdir()
    assert "other files" in refusal("demo", "--dir", tmp_path)
    assert (tmp_path / "data").exists()


def test_the_scorer_counts_each_kind_of_mistake():
    river = river_of(("ais", 50, 170, 4), ("stranger", 150, 170, 4), ("ais", 250, 170, 4))

    def passage(name, minute, **fields):
        crossing = {"line": "middle", "time": f"2026-06-01T08:{minute}.000Z", "direction": "left_to_right"}
        return event(name, "passage.ended", crossings=[crossing], **fields)

    result = score(
        river,
        [
            passage("a", "00:50", ais="silent"),
            passage("twice", "00:52"),
            passage("b", "02:30", identity={"mmsi": 226000000}),
        ],
    )
    assert (result.voyages, result.logged, result.extra_passages, result.wrong_names, result.falsely_silent) == (
        3,
        2,
        1,
        1,
        1,
    )
