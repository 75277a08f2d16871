"""The hulls that the station knows: the gallery's looks together with the store's facts."""

from collections.abc import Collection, Sequence

from riverlens.core.boxes import Array
from riverlens.core.fleet import CropKind
from riverlens.identity.decision import LOOKED_UP, Like
from riverlens.identity.gallery import Gallery
from riverlens.identity.history import PASSAGES_RECALLED, History
from riverlens.store.gallery import read_enrolled_crop_kinds
from riverlens.store.store import Store


class Acquaintances:
    def __init__(self, store: Store, gallery: Gallery, model: str) -> None:
        self.gallery, self.model, self._store = gallery, model, store

    def like(self, vectors: Sequence[Array], without: str | None = None) -> list[Like]:
        """Best first."""
        store = self._store
        return [
            Like(store.candidate(*match), History.of(store.vessels.passages(match.vessel, PASSAGES_RECALLED)))
            for match in self.gallery.search(vectors, LOOKED_UP, without)
        ]

    def vectors_of(self, passage: str) -> list[Array]:
        """Of its filed pictures."""
        return self._read_vectors(self._store.vessels.embedded(passage, self.model))

    def read_superseded_vectors(self, passage: str) -> list[Array]:
        """Return the vectors of the crops that could have named the passage before its enrolled one was taken."""
        return self._read_vectors(self._store.vessels.list_superseded_crops(passage, self.model))

    def read_crop_kinds(self, passages: Collection[str]) -> dict[str, CropKind]:
        return read_enrolled_crop_kinds(self._store.database, passages)

    def _read_vectors(self, images: Sequence[str]) -> list[Array]:
        return list(self._store.gallery(self.model).vectors(images)) if images else []
