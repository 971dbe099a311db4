"""What `kubespoke status` says on the operator's machine."""

import json

from tests.waiting import eventually


def status(driver, cluster, seconds=30):
    """With time to spare for a busy machine. The benchmarks hold it to its default."""
    command = ("kubespoke", "status", cluster, "--json", "--timeout", seconds)
    report = json.loads(driver.operator(*command, succeeds=None))
    assert driver.exit_code == (0 if report["healthy"] else 1)
    return report["clusters"][cluster]


def said(report, code):
    return "\n".join(each["message"] for each in report["findings"] if each["code"] == code)


def await_finding(driver, cluster, code, *words, seconds=120):
    def found():
        report = status(driver, cluster)
        message = said(report, code)
        assert message, report["findings"]
        assert all(word in message for word in words), report["findings"]
        return report

    return eventually(found, seconds=seconds, interval=2)


def await_health(driver, cluster):
    def healthy():
        report = status(driver, cluster)
        assert report["healthy"], report["findings"]
        return report

    return eventually(healthy, seconds=240, interval=3)
