"""A page without a password is not served through a proxy, which would open it to other machines."""

import pytest
from fastapi.testclient import TestClient

from riverlens.web.app import guarded_app
from riverlens.web.attendant import About

ABOUT = About(station="test", timezone="UTC", mode="live", version="0", has_password=False, labels=())


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via"])
def test_a_proxied_request_needs_a_password(header):
    headers = {header: "192.0.2.7", "Authorization": "Bearer long enough"}
    open_client = TestClient(guarded_app(ABOUT, "", ()), "http://localhost")
    assert open_client.get("/api/station").status_code == 200
    response = open_client.get("/api/station", headers=headers)
    assert response.status_code == 403 and "web.password" in response.json()["detail"]
    protected_client = TestClient(guarded_app(ABOUT, "long enough", ()), "http://localhost")
    assert protected_client.get("/api/station", headers=headers).status_code == 200
