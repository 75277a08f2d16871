"""The inputs that the checks share, and the result that each returns."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from riverlens.core.site import Models, Site
from riverlens.core.site_file import load_site
from riverlens.daemon.check.findings import Verdict
from riverlens.daemon.recording import SITE_FILE, Recording
from riverlens.inference.networks import Networks
from riverlens.inference.runtime import CPU
from riverlens.sim.river import River
from riverlens.sim.save import save_river

SIMULATION_START = 1780300800.0
"""UNIX time of the simulated inputs: a morning in June, so that the scene is in daylight."""


@dataclass(frozen=True)
class CheckResult:
    status: Verdict
    message: str
    measurements: dict[str, float | str] = field(default_factory=dict)


@dataclass
class CheckContext:
    """Loads each input on first use, so that a failure is reported by the check that needs it."""

    models: Models
    """The model files and the backend under test."""
    temporary_directory: Path
    user_recording: tuple[Site, Recording] | None = None

    @cached_property
    def reference_models(self) -> Models:
        return self.models.model_copy(update={"backend": CPU, "int8": False})

    @cached_property
    def networks(self) -> Networks:
        return Networks.load(self.models)

    @cached_property
    def reference_networks(self) -> Networks:
        return Networks.load(self.reference_models)

    @cached_property
    def site_and_recording(self) -> tuple[Site, Recording]:
        """`user_recording`, or else a simulated H.264 recording of one ship with AIS."""
        if self.user_recording:
            return self.user_recording
        directory = self.temporary_directory / "recording"
        river = River.with_traffic(21, SIMULATION_START, ["ais"], 45, first_abeam_s=34)
        save_river(river, directory, width=960, fps=5)
        site = load_site(directory / SITE_FILE)
        return site, Recording.in_folder(directory, None, site.station.zone)
