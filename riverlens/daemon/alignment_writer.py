"""Stores the scene alignment when it changes, and passes it on to the local camera."""

from riverlens.daemon import head_memory
from riverlens.daemon.alignment_state import REFERENCES_KEY, STATE_KEY
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.photographer import Photographer
from riverlens.daemon.scene_aligner import SceneAligner
from riverlens.daemon.steering import SteeringPhotographer


class AlignmentWriter:
    def __init__(self, aligner: SceneAligner, logbook: Logbook, photographer: Photographer | None) -> None:
        self._aligner = aligner
        self._logbook = logbook
        self._steering = photographer if isinstance(photographer, SteeringPhotographer) else None
        self._applied_move_count = 0
        self._stale_mapping_id: str | None = logbook.store.recall(head_memory.STALE_MAPPING_KEY)
        self._saved_state = aligner.state
        self._saved_revision = aligner.references.revision

    def apply_changes(self) -> bool:
        """Call it before the local camera's step. Return whether the camera has moved since the last call."""
        aligner = self._aligner
        has_moved = aligner.move_count != self._applied_move_count
        if has_moved:
            self._applied_move_count = aligner.move_count
            self._stale_mapping_id = head_memory.recall_mapping_id(aligner.site, self._logbook.store.recall)
        if self._steering:
            self._steering.set_alignment(aligner.site, aligner.is_verified, self._stale_mapping_id)
        # A recording may be from before a move, and must not move the station's shapes back.
        if self._logbook.mode != "replay":
            self._save()
        return has_moved

    def _save(self) -> None:
        aligner = self._aligner
        store = self._logbook.store
        if aligner.state != self._saved_state:
            with self._logbook.writing():
                # In this order, so that a kill cannot leave moved zones beside a mapping that seems valid.
                if store.recall(head_memory.STALE_MAPPING_KEY) != self._stale_mapping_id:
                    store.remember(head_memory.STALE_MAPPING_KEY, self._stale_mapping_id)
                store.remember(STATE_KEY, aligner.state.model_dump(mode="json"))
                self._saved_state = aligner.state
        if aligner.references.revision != self._saved_revision:
            with self._logbook.writing():
                store.remember(REFERENCES_KEY, aligner.references.to_json())
                self._saved_revision = aligner.references.revision
