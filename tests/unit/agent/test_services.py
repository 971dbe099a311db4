from agent.boot.services import render_unit
from infra.plan.spec import Unit


def test_a_users_flag_stays_one_literal_word():
    value = 'a b "c" $HOME ${X} %h \\ ;\nExecStartPost=/bin/false'
    text = render_unit(Unit(description="d", command=["/p"], flags={"f": value}), "10.0.0.1")
    word = r'"--f=a b \x22c\x22 $$HOME $${X} %%h \x5c ;\x0aExecStartPost=/bin/false"'
    assert f'ExecStart="/p" \\\n  {word}\n' in text


def test_an_address_flag_gets_the_hosts_address():
    unit = Unit(description="d", command=["/p"], address_flags=["advertise-address"])
    assert '"--advertise-address=10.0.0.1"' in render_unit(unit, "10.0.0.1")


def test_a_unit_has_either_the_services_user_or_root_with_no_capability():
    def identity(**settings):
        lines = render_unit(Unit(description="d", command=["/p"], **settings), "").splitlines()
        return [line for line in lines if line.startswith(("User=", "Capability"))]

    assert identity() == ["User=kubespoke"]
    assert identity(as_root=True) == ["CapabilityBoundingSet="]
    assert identity(as_root=True, reads_all=True) == ["CapabilityBoundingSet=CAP_DAC_READ_SEARCH"]


def test_a_unit_with_a_volume_cannot_start_on_the_root_disk():
    lines = render_unit(Unit(description="d", command=["/p"], mount="/data"), "").splitlines()
    assert {"RequiresMountsFor=/data", "AssertPathIsMountPoint=/data"} <= set(lines)
