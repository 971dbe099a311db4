import pytest

from infra.errors import KubespokeError
from sandbox import control
from sandbox.state import State


def test_requests_reach_the_supervisor_in_a_directory_too_long_for_a_socket(tmp_path):
    state, heard = State(tmp_path / ("long" * 30)), []
    state.directory.mkdir()
    with pytest.raises(KubespokeError, match=r"cannot settle: .*No such file"):
        control.request(state, "settle", "settle")

    def refuse():
        raise KubespokeError("it is not running")

    control.serve(state, {"fault": lambda *words: heard.append(words), "xid": refuse})
    control.request(state, "kill i-1", "fault", "kill", "i-1")
    assert heard == [("kill", "i-1")]
    with pytest.raises(KubespokeError, match="cannot raise an Xid: it is not running; see"):
        control.request(state, "raise an Xid", "xid")
