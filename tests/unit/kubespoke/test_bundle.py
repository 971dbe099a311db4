import pytest

from kubespoke.operations.bundle import scrubbed


@pytest.mark.parametrize(
    "line",
    [
        "-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY-----\nhunter2, cut off",
        "eyJhbGciOiJSUzI1NiJ9.hunter2.c2ln",
        "Authorization: Bearer hunter2",
        "https://ada:hunter2@mirror.example.com/v2",
        "https://s3.example.com/x?X-Amz-Signature=hunter2&X-Amz-Security-Token=hunter2",
        "Post https://hooks.example.com/T1/hunter2: refused",
    ],
)
def test_no_credential_stays(line):
    cleaned = scrubbed(
        {"journal": [{"message": f"before {line}"}]}, ["https://hooks.example.com/T1/hunter2"]
    )
    assert cleaned["journal"][0]["message"].startswith("before ")
    assert "hunter2" not in str(cleaned)
