"""Keeps the hub's JPEGs within `hub.image_quota_gb`. Records and vectors stay, so no name or answer changes."""

from riverlens.hub.database import Connection, one

_TARGET_FRACTION = 0.99
"""Of the quota. The rest is headroom, so that the table is not sorted again for each new image."""
_MAX_BATCH_SIZE = 5000
"""Images in one transaction, during which no passage is named."""
_REMOVE_IMAGES = """
WITH images AS (
    SELECT station, passage, time, octet_length(jpeg) AS size_bytes, CASE
        WHEN ship NOTNULL AND row_number() OVER (PARTITION BY ship ORDER BY started DESC) = 1 THEN 3
        WHEN flags && '{appearance_mismatch,type_mismatch,two_places}' THEN 2
        WHEN flags && '{moored,convoy}' OR ais = 'silent' OR source = 'operator' THEN 1
        ELSE 0
    END AS priority
    FROM sightings LEFT JOIN passages USING (station, passage) WHERE jpeg NOTNULL
), batch AS (
    SELECT * FROM images ORDER BY priority, time, station, passage LIMIT %(batch_size)s
), ordered AS (
    SELECT *, sum(size_bytes) OVER (ORDER BY priority, time, station, passage) - size_bytes AS preceding_bytes
    FROM batch
)
UPDATE sightings SET jpeg = NULL WHERE (station, passage) IN (
    SELECT station, passage FROM sightings JOIN ordered USING (station, passage)
    WHERE preceding_bytes < %(excess_bytes)s FOR UPDATE OF sightings SKIP LOCKED
)
"""


def enforce_image_quota(connection: Connection, quota_bytes: float) -> int:
    """Remove one batch of images if they exceed `quota_bytes`, and return how many. Call it until that is 0."""
    used_bytes = one(connection, "SELECT coalesce(sum(octet_length(jpeg)), 0) FROM sightings")
    if used_bytes <= quota_bytes:
        return 0
    parameters = {"batch_size": _MAX_BATCH_SIZE, "excess_bytes": used_bytes - _TARGET_FRACTION * quota_bytes}
    return connection.execute(_REMOVE_IMAGES, parameters).rowcount
