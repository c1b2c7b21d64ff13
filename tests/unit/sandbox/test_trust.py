"""The files through which programs trust a further CA."""

import ssl
from datetime import UTC, datetime

from witnessbox.gateway.credentials.authority import Authority, new_authority
from witnessbox.sandbox.trust import java_keystore, trust

ROOT = Authority.parse(new_authority(datetime.now(UTC))).root


def test_a_link_in_the_files_place_is_not_followed_and_the_images_java_options_stay(tmp_path, monkeypatch):
    (victim := tmp_path / "victim").write_text("untouched")
    for name in (".ca-bundle.pem", ".ca-bundle.jks"):
        (tmp_path / name).symlink_to(victim)
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Xmx64m")

    env = trust(ROOT, str(tmp_path), with_java=True)

    trusted = ssl.create_default_context(cafile=env["SSL_CERT_FILE"]).get_ca_certs(binary_form=True)
    assert (ssl.PEM_cert_to_DER_cert(ROOT) in trusted, victim.read_text()) == (True, "untouched")
    assert env["JAVA_TOOL_OPTIONS"] == f"-Xmx64m -Djavax.net.ssl.trustStore={tmp_path}/.ca-bundle.jks"
    assert "JAVA_TOOL_OPTIONS" not in trust(ROOT, str(tmp_path))


def test_a_bundle_with_comments_and_crlf_gives_the_same_keystore():
    assert java_keystore(f"\ufeff# Comment\n{ROOT}".replace("\n", "\r\n").encode()) == java_keystore(ROOT.encode())
    assert ssl.PEM_cert_to_DER_cert(ROOT) in java_keystore(ROOT.encode())
