"""TLS and logins, against Mosquitto: what works, and what `run` and `check` say of what does not."""

import subprocess
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives import serialization

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Site
from riverlens.core.site_file import write_site
from riverlens.daemon.check.broker import check_broker
from riverlens.publish.mqtt import Publisher
from riverlens.store.store import Store
from tests.publish.wire import Authority
from tests.scene import event
from tests.servers import Mosquitto, refusal, wait_until

NOW, DAY = datetime.now(UTC), timedelta(days=1)
EXPIRED = {"not_before": NOW - 9 * DAY, "not_after": NOW - DAY}
BY_CERTIFICATE = "require_certificate true\nuse_identity_as_username true"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def outcome(tmp_path):
    """Gives "delivered", or else the message, which the station and `check` must share."""

    def tried(**keys):
        site = Site(station={"id": "a", "data_dir": tmp_path / "data"}, global_camera={"url": "x"}, mqtt=keys)
        finding = check_broker(site)
        with closing(Store(site.station.data_dir, uuid.uuid4())) as store:
            store.record(event())
            try:
                with Publisher(site.mqtt, "a", store.folder) as publisher:
                    said = "delivered" if publisher.flush(60) else wait_until(lambda: publisher.problem)
            except RiverlensError as error:
                said = str(error)
            assert (finding.status == "ok") == (said == "delivered") == (store.outbox.depth() == 0)
        return said if said == "delivered" else f"{said} | {finding.found}. {finding.fix}"

    return tried


def both_say(words, outcome):
    return [words in half for half in outcome.split(" | ")] == [True, True]


def test_a_password_over_tls_gets_in_and_a_wrong_one_is_named_but_not_shown(tmp_path, authority, outcome):
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "a", "right"], check=True)
    with authority.broker(f"password_file {tmp_path / 'users'}") as broker:
        keys = {"url": broker.url, "ca_file": authority.file, "username": "a"}
        wrong = outcome(**keys, password="hunter2")
        assert both_say("refused the login", wrong) and "hunter2" not in wrong
        assert outcome(**keys, password="right") == "delivered"


def test_a_client_certificate_gets_in_from_two_files_or_one(tmp_path, authority, outcome):
    certificate, key = authority.issue("a")
    (both := tmp_path / "both.pem").write_bytes(certificate.read_bytes() + key.read_bytes())
    with authority.broker(BY_CERTIFICATE) as broker:
        assert outcome(url=broker.url, ca_file=authority.file, cert_file=certificate, key_file=key) == "delivered"
        assert outcome(url=broker.url, ca_file=authority.file, cert_file=both) == "delivered"


def test_a_missing_foreign_or_expired_client_certificate_is_named(tmp_path, authority, outcome):
    foreign, expired = Authority(tmp_path, "other").issue("a"), authority.issue("a", **EXPIRED)
    with authority.broker(BY_CERTIFICATE) as broker:
        assert both_say("Give this station's certificate", outcome(url=broker.url, ca_file=authority.file))
        for certificate, key in foreign, expired:
            said = outcome(url=broker.url, ca_file=authority.file, cert_file=certificate, key_file=key)
            assert all("mqtt.cert_file must be in date" in half or "has expired" in half for half in said.split(" | "))


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"name": "broker.example"}, "Write the host in mqtt.url"),
        (EXPIRED, "certificate has expired, by this machine's clock"),
        # To a station whose clock says 1970, every certificate is of the future.
        ({"not_before": NOW + 56 * 365 * DAY, "not_after": NOW + 57 * 365 * DAY}, "Set the clock"),
    ],
)
def test_a_brokers_certificate_for_another_host_or_time_is_refused(authority, outcome, terms, words):
    with authority.broker(**terms) as broker:
        assert both_say(words, outcome(url=broker.url, ca_file=authority.file))


def test_a_broker_from_an_unknown_authority_is_refused(tmp_path, authority, outcome):
    with authority.broker() as broker:
        for ca_file in None, Authority(tmp_path, "other").file:
            assert both_say("authority that signed it as mqtt.ca_file", outcome(url=broker.url, ca_file=ca_file))


def test_tls_on_one_side_only_is_named(tmp_path, authority, outcome):
    with authority.broker() as secure, Mosquitto(tmp_path) as plain:
        for url in secure.url.replace("mqtts", "mqtt"), plain.url.replace("mqtt", "mqtts"):
            assert both_say("mqtt:// is plain", outcome(url=url))


def test_files_that_cannot_serve_are_named_before_any_connection(tmp_path, authority, outcome):
    (certificate, key), (_, other_key) = authority.issue("a"), authority.issue("b")
    locked, form = tmp_path / "locked.key", (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    secret = serialization.load_pem_private_key(key.read_bytes(), None)
    locked.write_bytes(secret.private_bytes(*form, serialization.BestAvailableEncryption(b"word")))
    faults = {
        "encrypted with a passphrase": {"cert_file": certificate, "key_file": locked},
        "No such file or directory. Correct mqtt.key_file": {"cert_file": certificate, "key_file": tmp_path / "none"},
        "cannot be read: Is a directory": {"cert_file": certificate, "key_file": tmp_path},
        "is not the key of": {"cert_file": certificate, "key_file": other_key},
        "not a certificate and a private key": {"cert_file": certificate},
        "Add mqtt.cert_file": {"key_file": key},
        "must be a PEM certificate": {"ca_file": key},
        "mqtt:// has no TLS": {"url": "mqtt://", "cert_file": certificate, "key_file": key},
    }
    with authority.broker() as broker:
        for words, keys in faults.items():
            scheme = keys.pop("url", "mqtts:").partition(":")[0]
            assert both_say(words, outcome(url=broker.url.replace("mqtts", scheme), **keys)), words


def test_run_refuses_to_send_in_the_clear_when_it_is_given_a_certificate(tmp_path, authority, mosquitto):
    keys = {"url": mosquitto.url, "ca_file": str(authority.file)}
    write_site(
        site := tmp_path / "site.toml",
        {"station": {"id": "a"}, "global_camera": {"url": f"rtsp://127.0.0.1:{mosquitto.port}/x"}, "mqtt": keys},
    )
    assert "Write mqtt.url with mqtts://" in refusal("run", site)
