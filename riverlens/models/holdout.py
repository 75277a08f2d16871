"""Which frames to learn from and which to be judged on, with no passage among both."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from riverlens.core.errors import RiverlensError
from riverlens.inference.yolo_folder import Picture

BLOCKS = 5
"""One of this many runs of frames is held out."""
GAP_S = 900
"""Longer than a ship under way stays in view: at 4 knots it covers a nautical mile."""
GAP_NAMES, GAP_SHARE = 3, 0.05
"""With no times, neighbouring names stand for one passage: this many, or this share of a larger set."""

_STAMP = re.compile(r"(?<!\d)(\d{4})-?(\d\d)-?(\d\d)[T_ -]?(\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)")


def split(pictures: Sequence[Picture]) -> tuple[list[Picture], list[Picture]]:
    """The frames to train on, and those held out: the last run that leaves ships on both sides.

    The last is preferred because the detector will be used on later frames, and no earlier model has learned from it.
    Frames in the gap around it go to neither side.
    """
    if not any(picture.ships for picture in pictures):
        raise RiverlensError(
            "No frame shows a ship, so a detector that finds nothing would pass. Add frames with ships."
        )
    times = [time for picture in pictures if (time := _taken(picture)) is not None]
    if timed := len(times) == len(pictures):
        placed, gap = sorted(zip(times, pictures, strict=True), key=lambda pair: pair[0]), float(GAP_S)
    else:
        placed, gap = list(enumerate(sorted(pictures, key=_name_order))), max(GAP_NAMES, GAP_SHARE * len(pictures))
    for block in reversed(range(BLOCKS)):
        held = placed[block * len(placed) // BLOCKS : (block + 1) * len(placed) // BLOCKS]
        if any(picture.ships for _, picture in held):
            training = [picture for place, picture in placed if not held[0][0] - gap <= place <= held[-1][0] + gap]
            if any(picture.ships for picture in training):
                return training, [picture for _, picture in held]
    apart = f"{GAP_S // 60} minutes" if timed else f"{gap:.0f} file names"
    raise RiverlensError(
        f"There are too few passages to hold some out: that takes ships in frames more than {apart} apart. "
        "Add frames of other passages."
    )


def _taken(picture: Picture) -> float | None:
    """The time in a name such as 20260601T080045Z or cam_2026-06-01_08-00-45."""
    if not (stamp := _STAMP.search(picture.path.stem)):
        return None
    try:
        return datetime.strptime("".join(stamp.groups()), "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()
    except ValueError:  # digits that are no date
        return None


def _name_order(picture: Picture) -> list[int | str]:
    """frame9 comes before frame10. The folder is left out, since a random split scatters a passage over several."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", picture.path.name.lower())]
