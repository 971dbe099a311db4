"""The monitor's programs: Debian 13's builds, which need only the C library of Debian 12."""

from infra.release.catalog import PackagedProgram
from infra.release.downloads import Download

_POOL = "https://deb.debian.org/debian/pool/main/p"
_PROMETHEUS = Download(
    url=f"{_POOL}/prometheus/prometheus_2.53.3+ds1-2_amd64.deb",
    sha256="58c3e6a86c56cb3bfd71032fa48d65945d526441a212f5815dfe5ed9cb787ecc",
)
_ALERTMANAGER = Download(
    url=f"{_POOL}/prometheus-alertmanager/prometheus-alertmanager_0.28.1+ds-1_amd64.deb",
    sha256="76ee08c2bf686fa32ca243d099b6bfc6cb00074e9337c18ef73154b60c5830a9",
)
_BLACKBOX_EXPORTER = Download(
    url=f"{_POOL}/prometheus-blackbox-exporter/prometheus-blackbox-exporter_0.26.0-1_amd64.deb",
    sha256="548213651cead2504142c2954d066c138bb1da180262a39f0ed1b40e0adac9d1",
)
PROMTOOL = Download(
    url=f"{_POOL}/prometheus/promtool_2.53.3+ds1-2_amd64.deb",
    sha256="ff27654eacc95abd846d344e91fe4ba3b4f0588a50d606ed1d2f09ad3408722f",
)
"""For testing the rules. No host runs it."""

_FILES = (
    ("usr/bin/prometheus", "2.53.3", _PROMETHEUS),
    ("usr/bin/prometheus-alertmanager", "0.28.1", _ALERTMANAGER),
    ("usr/bin/amtool", "0.28.1", _ALERTMANAGER),
    # Upstream's build has these two inside it, and Debian's does not start without them.
    ("usr/share/prometheus/alertmanager/default.tmpl", "0.28.1", _ALERTMANAGER),
    ("usr/share/prometheus/alertmanager/email.tmpl", "0.28.1", _ALERTMANAGER),
    ("usr/bin/prometheus-blackbox-exporter", "0.26.0", _BLACKBOX_EXPORTER),
)


def monitor_programs() -> tuple[PackagedProgram, ...]:
    return tuple(
        PackagedProgram(name=path.rpartition("/")[2], version=version, package=package, path=path)
        for path, version, package in _FILES
    )
